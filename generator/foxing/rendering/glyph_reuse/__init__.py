"""Glyph reuse engine: separates a scan into glyphs and paper, and renders new text with them."""
