"""PBVI for diagnosis."""
