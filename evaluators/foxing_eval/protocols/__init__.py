"""Evaluation protocols: robustness, comparison, regression check, failure search, descriptors, feedback and realism."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
