"""Classifiers that navigate a concept lattice."""
