"""One run: its options, its episodes, and what is recorded of them."""
