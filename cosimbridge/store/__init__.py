"""The run folder: its record, tables and checkpoints."""
