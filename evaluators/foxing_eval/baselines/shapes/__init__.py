"""Shape descriptors. Each is invariant to translation, rotation and scale, and returns zeros for a blank image."""
