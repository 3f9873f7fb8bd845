"""Recipes: their model and parser, the plan that assigns inputs to samples, streaming, and the built-in recipes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
