"""Parses OWL ontologies, evaluates their classes on scenes, and samples scenes that satisfy a class."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
