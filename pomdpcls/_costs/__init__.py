"""The cost specification, its file, and the pricing rule."""

from pomdpcls._base.pickles import forwarding

__getattr__ = forwarding(__name__)
