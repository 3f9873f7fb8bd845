"""Maps an annotation's or mask's coordinates onto its scan, given their unit and the EXIF orientation."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from foxing.core import Array, Size
from foxing.formats import SpatialGroundTruth
from foxing.geometry import Warp
from foxing.ground_truth import VisibilityTracker

EXIF_TRANSFORMS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, [[-1, 0], [0, 1]]),
    3: (Image.Transpose.ROTATE_180, [[-1, 0], [0, -1]]),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, [[1, 0], [0, -1]]),
    5: (Image.Transpose.TRANSPOSE, [[0, 1], [1, 0]]),
    6: (Image.Transpose.ROTATE_270, [[0, -1], [1, 0]]),
    7: (Image.Transpose.TRANSVERSE, [[0, -1], [-1, 0]]),
    8: (Image.Transpose.ROTATE_90, [[0, 1], [-1, 0]]),
}
"""For each EXIF orientation, the transpose that makes an image upright and the matrix for its points."""


@dataclass(frozen=True)
class CoordinateFrame:
    declared_size: Size
    """The page's size in the file's own unit."""
    pixel_size: Size
    orientation: int = 1
    """The EXIF orientation that the annotation tool ignored."""

    @property
    def scale(self) -> Array:
        return np.divide(self.pixel_size, self.declared_size)

    def transform_annotations(self, ground_truth: SpatialGroundTruth) -> SpatialGroundTruth:
        """Return `ground_truth` in the pixel coordinates of the upright scan."""
        regions = ground_truth.regions.scale_coordinates(self.scale)
        keypoints = ground_truth.keypoints * self.scale
        if self.orientation not in EXIF_TRANSFORMS:
            return SpatialGroundTruth(regions, keypoints, ground_truth.masks)
        rotation = np.array(EXIF_TRANSFORMS[self.orientation][1])
        width, height = (np.abs(rotation) @ self.pixel_size).tolist()
        upright = Warp.from_matrix(
            np.column_stack([rotation, np.maximum(-rotation, 0) @ self.pixel_size]), (width, height)
        )
        masks = {name: upright.resample_mask(mask) for name, mask in ground_truth.masks.items()}
        return SpatialGroundTruth(
            VisibilityTracker(self.pixel_size, upright, None).track_regions(regions),
            upright.transform_points(keypoints)[0],
            masks,
        )
