"""The keys of [simulator] that only one kind has: a module for each, as with `ReplaySettings`."""
