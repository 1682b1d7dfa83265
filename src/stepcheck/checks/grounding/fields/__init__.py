"""Statements that contradict a field of a structured result."""
