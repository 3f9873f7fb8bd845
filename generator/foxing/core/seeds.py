"""Named random streams. There is no global state."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from foxing.core.errors import InputError

# A longer root is a secret. numpy's seed mixing is invertible, so such a root is passed through a one-way hash first.
_MAX_PUBLIC_ROOT_BITS = 128


@dataclass(frozen=True)
class Seed:
    """A root seed and a path of hashed names. Seeds with different paths give independent random streams."""

    root: int
    path: tuple[int, ...] = ()

    @classmethod
    def from_value(cls, seed: "int | Seed | None") -> "Seed":
        """Convert `seed` to a `Seed`. None takes a new root from the operating system's entropy."""
        if isinstance(seed, Seed):
            return seed
        if seed is None:
            return cls(int(np.random.default_rng().integers(2**63)))
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed: {seed!r} is not a whole number of 0 or more")
        return cls(int(seed))

    def derive_child(self, *names: str | int) -> "Seed":
        """Return the seed whose path is this one's followed by `names`."""
        digests = (blake2b(str(name).encode(errors="surrogatepass"), digest_size=8).digest() for name in names)
        return Seed(self.root, (*self.path, *(int.from_bytes(digest) for digest in digests)))

    def derive_token(self) -> str:
        """Return an identifier from which the path cannot be recovered without the root."""
        return "t" + self._compute_digest().hex()[:15]  # the prefix stops spreadsheets from parsing it as a number

    def create_generator(self) -> np.random.Generator:
        """Return a new generator at the start of this seed's stream."""
        if self.root.bit_length() > _MAX_PUBLIC_ROOT_BITS:
            return np.random.default_rng(int.from_bytes(self._compute_digest()))
        return np.random.default_rng(np.random.SeedSequence(self.root, spawn_key=self.path))

    def _compute_digest(self) -> bytes:
        return blake2b(f"{self.root:x} {self.path}".encode(), digest_size=32).digest()


def iterate_uniform_values(rng: np.random.Generator, batch_size: int) -> Iterator[float]:
    """Yield values in [0, 1) from `rng` indefinitely. They are sampled `batch_size` at a time, for speed."""
    while True:
        yield from rng.random(batch_size).tolist()
