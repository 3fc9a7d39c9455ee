"""Staged scores: the form of policy for evidence that adds up."""
