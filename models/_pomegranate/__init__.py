"""Models from pomegranate."""

from pomdpcls._base.pickles import forwarding

__getattr__ = forwarding(__name__)
