"""Screens statements for support in the evidence, by how much of their wording it holds."""
