"""Asking a language model what the rules can't decide."""
