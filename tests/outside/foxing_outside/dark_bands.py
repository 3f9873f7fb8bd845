import numpy as np


def dark_bands(image):
    """Count the runs of rows that contain ink."""
    has_ink = np.convolve((image < 160).any(axis=1), np.ones(7), "same") > 0  # merges a dot with its line
    return int(np.count_nonzero(has_ink[1:] & ~has_ink[:-1]))
