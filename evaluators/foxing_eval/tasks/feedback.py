"""The feedback that an interactive clusterer receives after each round."""

from dataclasses import dataclass

from foxing.core import Array


@dataclass(frozen=True, eq=False)
class Feedback:
    """Feedback on one cluster, as row indexes of the features.

    An image that the user moves is negative for its old cluster and positive for its new one.
    """

    cluster: int
    positive: Array
    """Sorted with the most typical member first."""
    negative: Array
