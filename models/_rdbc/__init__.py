"""The RDBC, and its training in JAX."""

from pomdpcls._base.pickles import forwarding

__getattr__ = forwarding(__name__)
