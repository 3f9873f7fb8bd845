"""Typesetting engine: fonts, shaping, line breaking, page composition and rasterization."""
