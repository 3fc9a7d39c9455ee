"""Solving on dense tables with NumPy: staged models, and others while they are too easy to repay JAX's start."""
