"""The options that control how a system is run."""

from dataclasses import dataclass

from foxing.cluster import DaskExecutor
from foxing.core import InputError
from foxing_eval.harness.estimators import FeatureExtractor

DEFAULT_TIMEOUT = 300.0


@dataclass(frozen=True)
class ExecutionSettings:
    workers: int | None = None
    """The number of subprocesses; 0 runs the system in this process. Default: 1, or one per core if lightweight."""
    timeout: float = DEFAULT_TIMEOUT
    """In seconds per sample."""
    batch_size: int | None = None
    """Overrides the system's own batch size."""
    features: FeatureExtractor | str | None = None
    """The feature extractor of a scikit-learn estimator."""
    cluster: DaskExecutor | None = None
    """If set, the subprocesses run on its workers."""

    def __post_init__(self) -> None:
        for name, minimum in (("workers", 0), ("timeout", 1e-3), ("batch_size", 1)):
            if (value := getattr(self, name)) is not None and not value >= minimum:
                raise InputError(f"{name}: should be {minimum} or more, not {value}")
