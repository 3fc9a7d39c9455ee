"""Cost-sensitive diagnosis: learn which test to order next, and when to stop and decide."""

import os as _os

import lazy_loader as _lazy

from pomdpcls._base import pickles as _pickles

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = _lazy.attach_stub(__name__, __file__)
# `import *` must not shadow a user's own `data` or `models`.
__all__ = [name for name in __all__ if name not in ("data", "experiments", "models", "solvers")]

# In a checkout without symbolic links, models/ and solvers/ lie only beside this folder.
if not _os.path.isdir(_os.path.join(__path__[0], "models")):
    __path__.append(_os.path.dirname(__path__[0]))


_pickles.serve_old_modules()
