"""The files that `stepcheck init` writes."""
