from cosimbridge.cli import main

main()
