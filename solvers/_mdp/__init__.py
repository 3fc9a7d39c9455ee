"""Value iteration for plain MDPs."""
