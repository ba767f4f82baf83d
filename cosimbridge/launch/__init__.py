"""Process trees, the command line of each kind of simulator, and its supervision."""
