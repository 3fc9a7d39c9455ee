"""The solver behind `auto`."""
