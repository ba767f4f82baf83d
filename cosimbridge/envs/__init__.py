"""The master and its claims, as agents see them."""
