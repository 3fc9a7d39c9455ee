"""Solvers whose policy is a tree."""
