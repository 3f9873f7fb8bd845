"""Edit distance where parts of the reference are unknown."""

import numpy as np

from foxing.core import Array, compile_kernel

_INITIAL_THRESHOLD = 16
_EDIT_COST = 1 << 30  # a cell holds edits × _EDIT_COST + tokens matched by gaps, so that edits are minimised first
_UNREACHABLE = 1 << 61


def align_with_gaps(reference: Array, prediction: Array) -> tuple[int, int]:
    """The Levenshtein distance, and the fewest tokens of `prediction` that gaps must match to achieve it.

    A 0 in `reference` is a gap, which matches any one token or none. The time is proportional to the length of
    `reference` times the distance, and a run of gaps costs as much as one token.
    """
    threshold = _INITIAL_THRESHOLD + max(len(prediction) - len(reference), 0)
    while (cost := _align_within_threshold(reference, prediction, threshold)) >= _UNREACHABLE:
        threshold *= 4
    return divmod(int(cost), _EDIT_COST)


@compile_kernel
def _align_within_threshold(reference: Array, prediction: Array, threshold: int) -> int:
    """Fill only the cells with at most `threshold` edits (Ukkonen's cut-off), in columns `first` to `last`."""
    width = len(prediction)
    limit = (threshold + 1) * _EDIT_COST
    previous = np.arange(width + 1) * _EDIT_COST
    current = np.empty_like(previous)
    window = np.empty(width + 1, np.int64)
    first = 0
    last = min(threshold, width)
    index = 0
    while index < len(reference):
        token = reference[index]
        run_length = 1
        while token == 0 and index + run_length < len(reference) and reference[index + run_length] == 0:
            run_length += 1
        index += run_length
        end = min(last + run_length, width)
        if token == 0:
            _advance_over_gaps(previous, current, window, first, last, run_length)
        else:
            left = current[first] = previous[first] + _EDIT_COST
            if last < width:
                previous[last + 1] = _UNREACHABLE
            for column in range(first + 1, end + 1):
                diagonal = previous[column - 1] + (_EDIT_COST if prediction[column - 1] != token else 0)
                left = current[column] = min(min(diagonal, previous[column] + _EDIT_COST), left + _EDIT_COST)
        last = end
        while last < width and current[last] + _EDIT_COST < limit:
            current[last + 1] = current[last] + _EDIT_COST
            last += 1
        while first <= last and current[first] >= limit:
            first += 1
        if first > last:
            return _UNREACHABLE
        while current[last] >= limit:
            last -= 1
        previous, current = current, previous
    return int(previous[width]) if last == width else _UNREACHABLE


@compile_kernel
def _advance_over_gaps(previous: Array, current: Array, window: Array, first: int, last: int, run_length: int) -> None:
    """Write the row after `run_length` gaps to `current`: a sliding minimum, with `window` as its monotonic queue."""
    head = tail = 0
    for column in range(first, min(last + run_length, len(previous) - 1) + 1):
        if column <= last:
            while tail > head and previous[window[tail - 1]] - window[tail - 1] >= previous[column] - column:
                tail -= 1
            window[tail] = column
            tail += 1
        if window[head] < column - run_length:
            head += 1
        current[column] = previous[window[head]] + column - window[head]
        if column > first:
            current[column] = min(current[column], current[column - 1] + _EDIT_COST)
