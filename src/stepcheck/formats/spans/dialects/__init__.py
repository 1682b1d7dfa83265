"""One file for each convention of naming a span's attributes. Each gives a Reading, or None for another's span."""
