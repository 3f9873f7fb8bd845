"""The order in which a data loader requests samples."""

from collections.abc import Iterator, Sized

from foxing.core import Seed


class EpochSampler:
    """A data loader's sampler that yields `(epoch, index)`: a key for a stream, and a seed for a `Pipeline`.

    Each key includes the epoch, so that persistent workers receive it.

    Args:
        data: The sequence to sample; only its length is used.
        shuffle: Whether each epoch has its own random order.
        seed: The seed of that order.
    """

    def __init__(self, data: Sized, *, shuffle: bool = True, seed: int = 0) -> None:
        self._count = len(data)
        self._shuffle = shuffle
        self._seed = Seed.from_value(seed)
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[int, int]]:
        epoch = self.epoch
        order = (
            self._seed.derive_child(epoch).create_generator().permutation(self._count)
            if self._shuffle
            else range(self._count)
        )
        return ((epoch, int(index)) for index in order)
