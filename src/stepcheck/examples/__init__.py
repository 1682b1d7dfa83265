"""Shipped examples. They use only the public API, as a user's code would."""
