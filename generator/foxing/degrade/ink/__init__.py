"""Degradations of the ink: one module for each, and their base class."""
