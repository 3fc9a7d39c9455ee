"""Solving on dense tables: staged models, and others while they are too easy to repay JAX's start."""
