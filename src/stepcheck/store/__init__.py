"""Keeping and querying runs, trials and traces."""
