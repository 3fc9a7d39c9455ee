"""Policies, and running, scoring and storing them, on NumPy alone."""
