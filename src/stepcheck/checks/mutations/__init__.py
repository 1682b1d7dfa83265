"""Realistic mistakes planted in a good trace, to see whether its case would catch them."""
