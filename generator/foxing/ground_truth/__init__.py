"""Applies an `Effect` to a sample, and keeps its visibility, legibility and transcription annotations correct."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
