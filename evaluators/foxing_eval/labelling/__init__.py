"""Interactive labelling: a user corrects a clustering of images or strokes, and the corrections constrain it."""
