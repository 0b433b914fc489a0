"""Linear models that are right by default and fast.

The public names, which `__init__.pyi` lists, are imported when first used, so that the command line never pays for
scikit-learn.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
# `from steepest import *` should not load Matplotlib, nor take the usual names of a user's own variables.
__all__ = [name for name in __all__ if name not in ("examples", "plots")]
