"""Pure scoring functions. Rates are fractions, except in `binarisation`, which uses DIBCO's percentages."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
