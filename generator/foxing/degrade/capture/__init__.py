"""Degradations from lighting, cameras, scanners, copiers and compression: one module for each."""
