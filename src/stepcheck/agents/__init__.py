"""Calling an agent: one attempt, and many at once under a time limit."""
