"""Geometric transforms of images and points, with anti-aliased resampling."""
