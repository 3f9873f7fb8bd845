"""Degradations that warp the page: one module for each."""
