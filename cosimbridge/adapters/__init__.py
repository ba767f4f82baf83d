"""Bridges to other libraries. Each is an optional extra, and only its adapter imports it."""
