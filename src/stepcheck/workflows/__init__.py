"""One file a verb. Only here are the lower floors wired together."""
