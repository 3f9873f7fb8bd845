"""A z-buffered triangle rasteriser, and point interpolation over the same triangles."""

import numpy as np

from foxing.core import Array, Size, compile_kernel

_BAND_HEIGHT = 32  # rows rasterised at a time, so that they and their z-buffer fit in the CPU cache


def rasterise_triangles(corners: Array, values: Array, nearness: Array, size: Size, fill: float) -> Array:
    """Interpolate per-corner values over a sheet's triangles, into a C×H×W float32 array.

    A sheet overlaps itself only by folding over, so depth is tested only in the rows that contain a back-facing
    triangle.

    Args:
        corners: F×3×2 positions, in pixels.
        values: F×3×C values at the corners.
        nearness: F×3. Where triangles overlap, the one with the greatest value is visible.
        size: The output's width and height.
        fill: The value of the pixels outside all triangles.
    """
    output = np.empty((values.shape[2], size[1], size[0]), np.float32)
    planes, edges, rows, is_back_facing = _set_up_triangles(corners, np.dstack([values, nearness]))
    _fill_scanlines(planes, edges, rows, is_back_facing, fill, output)
    return output


@compile_kernel
def antialias_edges(image: Array, edges: Array) -> None:
    """Anti-alias `image` in place along `edges` (E×2×2), by blending each crossed pixel with its neighbour."""
    original = image.copy()
    for edge in range(len(edges)):
        major_axis = int(abs(edges[edge, 1, 1] - edges[edge, 0, 1]) > abs(edges[edge, 1, 0] - edges[edge, 0, 0]))
        start = edges[edge, 0, major_axis]
        end = edges[edge, 1, major_axis]
        minor_start = edges[edge, 0, 1 - major_axis]
        slope = (edges[edge, 1, 1 - major_axis] - minor_start) / (end - start)
        first = int(np.ceil(min(start, end) - 0.5))
        last = int(np.ceil(max(start, end) - 0.5))
        for step in range(max(first, 0), min(last, image.shape[1 - major_axis])):
            crossing = minor_start + (step + 0.5 - start) * slope
            pixel = int(crossing)
            offset = crossing % 1 - 0.5
            neighbour = pixel + 1 if offset > 0 else pixel - 1
            if min(pixel, neighbour) >= 0 and max(pixel, neighbour) < image.shape[major_axis]:
                y, x, neighbour_value = (
                    (step, pixel, original[step, neighbour]) if major_axis else (pixel, step, original[neighbour, step])
                )
                image[y, x] = original[y, x] + (neighbour_value - original[y, x]) * (0.5 - abs(offset))


class TriangleLocator:
    """Finds the triangle of a planar mesh that contains each point. `corners` is F×3×2."""

    def __init__(self, corners: Array) -> None:
        self._corners = np.ascontiguousarray(corners, np.float64)
        self._bins = _bin_triangles(self._corners)

    def interpolate_values(self, points: Array, values: Array) -> tuple[Array, Array, Array]:
        """Return `values` (F×3×C) interpolated at `points`, each point's triangle, and whether it is inside that
        triangle.

        A point outside the mesh is assigned a nearby triangle, or -1 if there is none.
        """
        return _interpolate_values(np.ascontiguousarray(points, np.float64), self._corners, values, *self._bins)


@compile_kernel
def _set_up_triangles(corners: Array, values: Array) -> tuple[Array, Array, Array, Array]:
    """Return each face's values as planes a·x + b·y + c, its corners sorted by y, its row range and its winding."""
    planes = np.empty((len(corners), values.shape[2], 3))
    ordered = corners.copy()
    rows = np.zeros((len(corners), 2), np.int32)
    is_back_facing = np.zeros(len(corners), np.bool_)
    for face in range(len(corners)):
        x = corners[face, 0, 0]
        y = corners[face, 0, 1]
        x1 = corners[face, 1, 0] - x
        y1 = corners[face, 1, 1] - y
        x2 = corners[face, 2, 0] - x
        y2 = corners[face, 2, 1] - y
        area = x1 * y2 - x2 * y1
        if area == 0:
            continue
        for channel in range(values.shape[2]):
            base = values[face, 0, channel]
            v1 = values[face, 1, channel] - base
            v2 = values[face, 2, channel] - base
            a = (v1 * y2 - v2 * y1) / area
            b = (v2 * x1 - v1 * x2) / area
            planes[face, channel, 0] = a
            planes[face, channel, 1] = b
            planes[face, channel, 2] = base - a * x - b * y
        for k in (0, 1, 0):
            if ordered[face, k, 1] > ordered[face, k + 1, 1]:
                for axis in range(2):
                    lower = ordered[face, k, axis]
                    ordered[face, k, axis] = ordered[face, k + 1, axis]
                    ordered[face, k + 1, axis] = lower
        rows[face, 0] = np.ceil(ordered[face, 0, 1] - 0.5)
        rows[face, 1] = np.ceil(ordered[face, 2, 1] - 0.5)
        is_back_facing[face] = area < 0
    return planes, ordered, rows, is_back_facing


@compile_kernel
def _fill_scanlines(
    planes: Array, corners: Array, rows: Array, is_back_facing: Array, fill: float, output: Array
) -> None:
    channels, height, width = output.shape
    nearest = np.empty((_BAND_HEIGHT, width))
    band_faces = np.empty(len(corners), np.int64)
    lefts = np.empty(_BAND_HEIGHT, np.uint32)
    rights = np.empty(_BAND_HEIGHT, np.uint32)
    tops = rows[:, 0].copy()
    bottoms = rows[:, 1].copy()
    for band in range(0, height, _BAND_HEIGHT):
        end = min(band + _BAND_HEIGHT, height)
        count = 0
        needs_depth_test = False
        for face in range(len(corners)):
            if tops[face] < end and bottoms[face] > band:
                band_faces[count] = face
                count = count + 1
                needs_depth_test = needs_depth_test or is_back_facing[face]
        for channel in range(channels):
            output[channel, band:end].fill(fill)
        if needs_depth_test:
            nearest.fill(-np.inf)
        for face in band_faces[:count]:
            first = max(tops[face], band)
            last = min(bottoms[face], end)
            x0 = corners[face, 0, 0]
            y0 = corners[face, 0, 1]
            x1 = corners[face, 1, 0]
            y1 = corners[face, 1, 1]
            x2 = corners[face, 2, 0]
            y2 = corners[face, 2, 1]
            # Adjacent faces evaluate a shared edge from its upper end, so no pixel falls between them.
            long = (x2 - x0) / (y2 - y0)
            upper = (x1 - x0) / (y1 - y0)
            lower = (x2 - x1) / (y2 - y1)
            for row_index in range(last - first):
                y = first + row_index + 0.5
                long_edge_x = x0 + (y - y0) * long
                short_edge_x = x0 + (y - y0) * upper if y < y1 else x1 + (y - y1) * lower
                lefts[row_index] = max(np.ceil(min(long_edge_x, short_edge_x) - 0.5), 0.0)
                rights[row_index] = min(max(np.ceil(max(long_edge_x, short_edge_x) - 0.5), 0.0), width)
            for channel in range(channels):
                a = planes[face, channel, 0]
                b = planes[face, channel, 1]
                c = planes[face, channel, 2]
                for row_index in range(last - first):
                    row = np.uint32(first + row_index)
                    start = a * 0.5 + b * (row + 0.5) + c
                    if not needs_depth_test:
                        for column in range(lefts[row_index], rights[row_index]):
                            output[channel, row, column] = a * column + start
                        continue
                    slope = planes[face, channels, 0]
                    row_nearness = slope * 0.5 + planes[face, channels, 1] * (row + 0.5) + planes[face, channels, 2]
                    for column in range(lefts[row_index], rights[row_index]):
                        pixel_nearness = slope * column + row_nearness
                        if pixel_nearness >= nearest[row - band, column]:
                            nearest[row - band, column] = pixel_nearness
                            output[channel, row, column] = a * column + start


@compile_kernel
def _bin_triangles(corners: Array) -> tuple[Array, float, int, int, Array, Array]:
    """Build a grid of square bins, each listing the triangles whose bounding box intersects it."""
    low = np.array([corners[:, :, 0].min(), corners[:, :, 1].min()])
    width = corners[:, :, 0].max() - low[0]
    height = corners[:, :, 1].max() - low[1]
    scale = np.sqrt(1.5 * len(corners) / (width * height))
    columns = int(width * scale) + 1
    rows = int(height * scale) + 1
    starts = np.zeros(columns * rows + 2, np.int64)
    members = np.empty(0, np.int32)
    for is_fill_pass in (False, True):
        for face in range(len(corners)):
            xs = (corners[face, 0, 0] - low[0], corners[face, 1, 0] - low[0], corners[face, 2, 0] - low[0])
            ys = (corners[face, 0, 1] - low[1], corners[face, 1, 1] - low[1], corners[face, 2, 1] - low[1])
            for row in range(int(min(ys) * scale), int(max(ys) * scale) + 1):
                for cell in range(row * columns + int(min(xs) * scale), row * columns + int(max(xs) * scale) + 1):
                    if is_fill_pass:
                        members[starts[cell + 1]] = face
                    starts[cell + 2 - is_fill_pass] += 1
        if not is_fill_pass:
            starts = np.cumsum(starts)
            members = np.empty(starts[-1], np.int32)
    return low, scale, columns, rows, starts, members


@compile_kernel
def _interpolate_values(
    points: Array,
    corners: Array,
    values: Array,
    low: Array,
    scale: float,
    columns: int,
    rows: int,
    starts: Array,
    members: Array,
) -> tuple[Array, Array, Array]:
    output = np.full((len(points), values.shape[2]), np.nan)
    faces = np.full(len(points), -1)
    is_inside = np.zeros(len(points), np.bool_)
    face = int(members[0])
    for index in range(len(points)):
        x = points[index, 0]
        y = points[index, 1]
        if not np.isfinite(x + y):
            continue
        s, t = _compute_barycentric_weights(corners, face, x, y)  # consecutive points are often in the same triangle
        min_weight = min(s, t, 1 - s - t)
        if not min_weight >= -1e-9:
            column = min(max((x - low[0]) * scale, 0), columns - 1)
            row = min(max((y - low[1]) * scale, 0), rows - 1)
            cell = int(row) * columns + int(column)
            min_weight = -np.inf
            for member in range(starts[cell], starts[cell + 1]):
                u, v = _compute_barycentric_weights(corners, members[member], x, y)
                if min(u, v, 1 - u - v) > min_weight:
                    min_weight = min(u, v, 1 - u - v)
                    face = int(members[member])
                    s = u
                    t = v
                    if min_weight >= -1e-9:
                        break
        if min_weight > -np.inf:
            faces[index] = face
            is_inside[index] = min_weight >= -1e-6
            for channel in range(values.shape[2]):
                base = values[face, 0, channel]
                output[index, channel] = (
                    base + s * (values[face, 1, channel] - base) + t * (values[face, 2, channel] - base)
                )
    return output, faces, is_inside


@compile_kernel
def _compute_barycentric_weights(corners: Array, face: int, x: float, y: float) -> tuple[float, float]:
    """Return a point's barycentric weights for the second and third corners of `face`."""
    x0 = corners[face, 0, 0]
    y0 = corners[face, 0, 1]
    x1 = corners[face, 1, 0] - x0
    y1 = corners[face, 1, 1] - y0
    x2 = corners[face, 2, 0] - x0
    y2 = corners[face, 2, 1] - y0
    inverse = 1 / (x1 * y2 - x2 * y1)
    return ((x - x0) * y2 - (y - y0) * x2) * inverse, ((y - y0) * x1 - (x - x0) * y1) * inverse
