"""Invariants: recurring strokes of a document, extracted without knowledge of its script (Bui et al. 2013)."""
