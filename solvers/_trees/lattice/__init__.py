"""Value iteration over every combination of results."""
