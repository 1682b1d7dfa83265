"""Checks on the plans that an agent recorded."""
