"""Degradations of the sheet of paper: one module for each, and their base classes."""
