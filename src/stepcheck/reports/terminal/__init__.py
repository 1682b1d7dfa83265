"""Results as lines of text for a terminal. Each report is a generator of `Line`s; none of them prints."""
