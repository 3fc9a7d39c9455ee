"""General POMDPs, and their files."""

from pomdpcls._base.pickles import forwarding

__getattr__ = forwarding(__name__)
