"""The rules: pure functions from a case and a trace to findings."""
