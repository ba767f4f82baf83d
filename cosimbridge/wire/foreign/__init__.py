"""What the dialects of other bridges share. Each asks for one action at a time."""
