"""Binary images packed at 64 pixels per word, which makes thinning and neighbour counts many times faster."""

import numpy as np

from foxing.core import Array, compile_kernel

_PADDING_ROWS = 2  # empty rows above and below; each row also has one empty word at each side


def pack_mask(mask: Array) -> Array:
    """Pack a boolean `mask` into padded 64-bit words. The leftmost pixel of a word is its lowest bit."""
    height, width = mask.shape
    row_bytes = np.zeros((height + 2 * _PADDING_ROWS, 8 * (-(-width // 64) + 2)), np.uint8)
    row_bytes[_PADDING_ROWS:-_PADDING_ROWS, 8 : 8 + -(-width // 8)] = np.packbits(mask, axis=1, bitorder="little")
    return row_bytes.view("<u8")


def get_row_bytes(words: Array, shape: tuple[int, ...]) -> Array:
    """View `words` as rows of bytes, without the padding. `shape` is that of the unpacked mask."""
    return words.view(np.uint8)[_PADDING_ROWS:-_PADDING_ROWS, 8 : 8 + -(-shape[1] // 8)]


def count_set_bits(words: Array) -> int:
    return int(np.bitwise_count(words).sum())


def compute_skeleton(ink: Array) -> Array:
    """Thin the boolean image `ink` with Guo and Hall's two-sub-iteration algorithm."""
    skeleton = np.unpackbits(
        get_row_bytes(thin_packed_mask(pack_mask(ink)), ink.shape), axis=1, count=ink.shape[1], bitorder="little"
    )
    return skeleton.view(bool)


@compile_kernel
def thin_packed_mask(words: Array) -> Array:
    current = words.copy()
    updated = words.copy()
    sub_iteration = 0
    idle_passes = 0
    while idle_passes < 2:
        idle_passes += 1
        for y in range(_PADDING_ROWS, len(current) - _PADDING_ROWS):
            for x in range(1, current.shape[1] - 1):
                word = current[y, x]
                if word:
                    east = _read_shifted_word(current, y, x, 1)
                    north = current[y - 1, x]
                    west = _read_shifted_word(current, y, x, -1)
                    south = current[y + 1, x]
                    ne = _read_shifted_word(current, y - 1, x, 1)
                    nw = _read_shifted_word(current, y - 1, x, -1)
                    sw = _read_shifted_word(current, y + 1, x, -1)
                    se = _read_shifted_word(current, y + 1, x, 1)
                    a = ne | north
                    b = nw | west
                    c = sw | south
                    d = se | east
                    e = east | ne
                    f = north | nw
                    g = west | sw
                    h = south | se
                    starts = (~east & a, ~north & b, ~west & c, ~south & d)
                    is_simple = (starts[0] | starts[1] | starts[2] | starts[3]) & ~_has_two_or_more(*starts)
                    has_removable_neighbour_count = (
                        _has_two_or_more(a, b, c, d) & _has_two_or_more(e, f, g, h) & ~(a & b & c & d & e & f & g & h)
                    )
                    is_protected = (c | ~nw) & west if sub_iteration else (a | ~se) & east
                    deleted = word & is_simple & has_removable_neighbour_count & ~is_protected
                    if deleted:
                        updated[y, x] = word & ~deleted
                        idle_passes = 0
        current[:] = updated
        sub_iteration = 1 - sub_iteration
    return current


@compile_kernel
def count_window_neighbours(marked: Array, neighbours: Array) -> Array:
    """For each offset in a 5×5 window, count the `marked` pixels that have a `neighbours` pixel at that offset."""
    counts = np.zeros((5, 5), np.int64)
    for y in range(_PADDING_ROWS, len(marked) - _PADDING_ROWS):
        for x in range(1, marked.shape[1] - 1):
            word = marked[y, x]
            if word:
                for row_offset in range(5):
                    for column_offset in range(5):
                        counts[row_offset, column_offset] += _count_word_bits(
                            word & _read_shifted_word(neighbours, y + row_offset - 2, x, column_offset - 2)
                        )
    return counts


@compile_kernel
def _read_shifted_word(words: Array, y: int, x: int, shift: int) -> np.uint64:
    """Return the word whose pixels are `shift` columns to the right of those of `words[y, x]`."""
    if shift > 0:
        return np.uint64(words[y, x] >> np.uint64(shift) | words[y, x + 1] << np.uint64(64 - shift))
    if shift < 0:
        return np.uint64(words[y, x] << np.uint64(-shift) | words[y, x - 1] >> np.uint64(64 + shift))
    return np.uint64(words[y, x])


@compile_kernel
def _has_two_or_more(a: np.uint64, b: np.uint64, c: np.uint64, d: np.uint64) -> np.uint64:
    """Return the bits that are set in at least two of the arguments."""
    return (a & b) | (c & d) | ((a | b) & (c | d))


@compile_kernel
def _count_word_bits(word: np.uint64) -> int:
    total = 0
    while word:  # LLVM compiles this loop to one popcount instruction
        word = word & (word - np.uint64(1))
        total = total + 1
    return total
