"""The policy interface, and the built-in policies."""
