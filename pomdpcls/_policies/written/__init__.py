"""Protocols as people write them: named steps, each with its tests and its rules."""
