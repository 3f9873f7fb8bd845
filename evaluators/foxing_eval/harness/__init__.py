"""Loads systems and evaluation data, runs the systems, and stores their predictions and scores."""
