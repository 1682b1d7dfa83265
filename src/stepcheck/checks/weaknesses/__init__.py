"""What is weak in a suite, as far as its cases alone show."""
