"""Renders ontology scenes: loads a domain, lays out and composites its sprites, and annotates the result."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
