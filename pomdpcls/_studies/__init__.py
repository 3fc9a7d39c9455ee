"""Comparing methods on held-out cases, and reporting on it."""
