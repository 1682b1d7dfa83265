"""stepcheck."""
