"""Spaces and messages, to and from bytes."""
