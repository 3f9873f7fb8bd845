"""Rendering engines: typesetting, glyph reuse, music, symbols and 3D paper. They do not import the sources."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
