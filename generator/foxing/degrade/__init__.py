"""The degradations, one to a module in `ink`, `paper`, `geometry` and `capture`, built from `primitives`.

`base` defines the plug-in interface, `sampled` and `records` the structure of the built-in degradations, `levels` the
level curves, and `pipeline` the application of a sequence. Each degradation's class is an attribute of this package.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
