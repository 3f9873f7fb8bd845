"""Image analysis: ink measurement, instance contours and line extraction."""
