"""The keys of [simulator] that only one kind has: a module for each, with a class `Settings`."""
