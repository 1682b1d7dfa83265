"""A refund shop on SQLite, with two scripted agents. No model is involved."""
