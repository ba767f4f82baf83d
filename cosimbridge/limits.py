"""Limits on outside input. All are far above real use; docs/limits.md lists them."""

MESSAGE_BYTES = 64 << 20
SPACE_DEPTH = 16
SPACE_PARTS = 10_000
VALUE_BYTES = 16 << 20
ARRAY_DIMENSIONS = 16
PATTERN_NODES = 100_000
ID_LENGTH = 256
SCENARIO_BYTES = 1 << 20
LOG_BYTES = 64 << 20
WAITING_SIMULATORS = 256
