"""The scenario file: its syntax, its values, and one file for the keys of each section."""
