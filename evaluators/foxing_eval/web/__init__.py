"""Local web interfaces: the dataset viewer, the labelling page and the real-or-synthetic game."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
