"""Symbol engine: the built-in catalogue of line symbols, and the rasterization of posed models."""
