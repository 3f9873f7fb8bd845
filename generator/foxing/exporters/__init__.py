"""Exports datasets to the layouts of other tools, with one registered class for each layout."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
