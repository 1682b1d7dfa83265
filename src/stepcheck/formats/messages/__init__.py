"""Message lists and whole-file logs: one file a dialect, each translating to the parts in `parts.py`."""
