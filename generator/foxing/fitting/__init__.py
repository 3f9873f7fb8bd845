"""Measures real scans, and fits a recipe that imitates them."""
