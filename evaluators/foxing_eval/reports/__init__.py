"""Formats runs, studies and check results as text, Markdown, CSV, JSON and HTML."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
