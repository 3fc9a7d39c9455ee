"""A policy as text, as a picture and as a dialogue."""
