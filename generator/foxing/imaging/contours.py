"""Exact contours of an instance mask, along pixel edges."""

import numpy as np

from foxing.core import Array, Polylines, compile_kernel

_STEPS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])  # right, down, left, up
_AHEAD_RIGHT = np.array([(0, 0), (-1, 0), (-1, -1), (0, -1)])  # from a corner, the pixel to the right of each step


def trace_instance_contours(instances: Array, instance_ids: Array) -> tuple[Polylines, Polylines, Array]:
    """Trace the instances `instance_ids` of the label image `instances`.

    Returns:
        One polygon for each instance. It is joined to its holes and other components by zero-width lines, so that
            filling it reproduces the mask.
        The outer contours of the instances that have several components.
        For each of those contours, its index in `instance_ids`.
    """
    points, starts, owners, is_outer = _trace_borders(instances)
    loops = Polylines(points, starts)
    index_by_id = np.full(int(instances.max(initial=0)) + 1, -1)
    index_by_id[instance_ids] = np.arange(len(instance_ids))
    owners = index_by_id[owners]
    order = np.argsort(owners, kind="stable")
    parts = order[(is_outer & (np.bincount(owners[is_outer], minlength=len(instance_ids)) > 1)[owners])[order]]
    return (
        Polylines(*_join_loops(points, starts, order, owners, len(instance_ids))),
        loops.select_lines(parts),
        owners[parts],
    )


@compile_kernel
def _trace_borders(instances: Array) -> tuple[Array, Array, Array, Array]:
    """Return each closed border, with the instance on its right: its vertices, its instance id, and whether it is
    outer.
    """
    height, width = instances.shape
    padded = np.zeros((height + 2, width + 2), instances.dtype)
    edge_count = 0
    for y in range(height):
        for x in range(width):
            padded[y + 1, x + 1] = instances[y, x]
        for x in range(width):
            edge_count += (padded[y + 1, x + 1] != padded[y, x + 1]) + (padded[y + 1, x + 1] != padded[y + 2, x + 1])
    points = np.empty((2 * edge_count, 2), np.float32)
    starts = np.zeros(edge_count + 1, np.int64)
    owners = np.empty(edge_count, np.int64)
    is_outer = np.empty(edge_count, np.bool_)
    visited = np.zeros(padded.shape, np.bool_)
    loop_count = point_count = 0
    for top in range(1, height + 1):
        for left in range(1, width + 1):
            instance_id = padded[top, left]
            if not instance_id or padded[top - 1, left] == instance_id or visited[top, left]:
                continue
            x = left
            y = top
            direction = 0
            turn_count = 0
            while direction or not visited[y, x]:
                visited[y, x] |= direction == 0
                x = x + _STEPS[direction, 0]
                y = y + _STEPS[direction, 1]
                previous_direction = direction
                left_direction = (direction + 3) % 4
                # 8-connectivity
                if padded[y + _AHEAD_RIGHT[left_direction, 1], x + _AHEAD_RIGHT[left_direction, 0]] == instance_id:
                    direction = left_direction
                    turn_count = turn_count - 1
                elif padded[y + _AHEAD_RIGHT[direction, 1], x + _AHEAD_RIGHT[direction, 0]] != instance_id:
                    direction = (direction + 1) % 4
                    turn_count = turn_count + 1
                if direction != previous_direction:
                    points[point_count, 0] = x - 1
                    points[point_count, 1] = y - 1
                    point_count = point_count + 1
            owners[loop_count] = instance_id
            is_outer[loop_count] = turn_count > 0
            starts[loop_count + 1] = point_count
            loop_count = loop_count + 1
    return points[:point_count], starts[: loop_count + 1], owners[:loop_count], is_outer[:loop_count]


@compile_kernel
def _join_loops(points: Array, starts: Array, order: Array, owners: Array, count: int) -> tuple[Array, Array]:
    joined = np.empty((len(points) + 3 * len(order), 2), np.float32)
    ends = np.zeros(count + 1, np.int64)
    output_count = first_start = 0
    for index, loop in enumerate(order):
        is_first = not index or owners[order[index - 1]] != owners[loop]
        first_start = starts[loop] if is_first else first_start
        # Each later loop is entered from the first loop's start, traversed, and closed.
        for step in range(starts[loop] - (not is_first), starts[loop + 1] + (not is_first)):
            source = first_start if step < starts[loop] else starts[loop] if step == starts[loop + 1] else step
            joined[output_count, 0] = points[source, 0]
            joined[output_count, 1] = points[source, 1]
            output_count = output_count + 1
        ends[owners[loop] + 1] = output_count
    return joined[:output_count], ends
