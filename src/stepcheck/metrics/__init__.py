"""Statistics over trials. No I/O."""
