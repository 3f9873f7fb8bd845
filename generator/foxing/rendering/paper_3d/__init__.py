"""Renders a page on a 3D sheet of paper: mesh shapes, distortion metrics, projection and lighting."""
