"""Groups inputs into the requests that a system accepts, and splits its replies into one response per input."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from foxing_eval.harness.execution.retrying import request_with_retry
from foxing_eval.harness.execution.runners import Runner
from foxing_eval.harness.records import SystemResponse

_BULK_INPUTS_PER_TIMEOUT = 100


@dataclass(frozen=True)
class Batcher:
    batch_size: int | None
    """None if the system takes a single input instead of a list."""
    timeout: float
    """In seconds per input, or per 100 inputs for a joint task or an estimator."""
    is_joint: bool
    """Whether all inputs form one batch, which is never retried."""
    is_estimator: bool

    def predict_inputs(self, runner: Runner, inputs: Sequence[Any]) -> list[SystemResponse]:
        """Return the response of `runner` to each of `inputs`. The result is invalid if `runner` was closed."""
        if self.is_joint:
            return self._request_batch(runner, inputs) if inputs else []
        if self.batch_size is None:
            return [runner.request_prediction(input, self.timeout) for input in inputs if not runner.closed]
        request_batch = partial(self._request_batch, runner)
        batches = (inputs[start : start + self.batch_size] for start in range(0, len(inputs), self.batch_size))
        return [response for batch in batches for response in request_with_retry(request_batch, batch)]

    def _request_batch(self, runner: Runner, inputs: Sequence[Any]) -> list[SystemResponse]:
        count = len(inputs)
        if runner.closed:
            return [SystemResponse(None, "stopped")] * count
        timeout_factor = max(1, count / _BULK_INPUTS_PER_TIMEOUT) if self.is_joint or self.is_estimator else count
        reply = runner.request_prediction(list(inputs), self.timeout * timeout_factor)
        seconds = reply.seconds / count
        is_sequence = isinstance(reply.prediction, list) or getattr(reply.prediction, "ndim", 0) > 0
        if reply.failure is None and is_sequence and len(reply.prediction) == count:
            return [SystemResponse(prediction, None, seconds) for prediction in reply.prediction]
        failure = reply.failure or f"given a list of {count} input(s), it must return a list of {count} prediction(s)"
        return [SystemResponse(None, failure, seconds)] * count
