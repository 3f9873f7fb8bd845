"""Retries a failed batch, so that only the inputs that cause a failure are scored as failures."""

from collections.abc import Callable, Sequence
from typing import Any

from foxing_eval.harness.records import SystemResponse

BatchRequest = Callable[[Sequence[Any]], list[SystemResponse]]
"""Returns one response per input. Either all of them are failures, or none is."""


def request_with_retry(request_batch: BatchRequest, inputs: Sequence[Any]) -> list[SystemResponse]:
    """Call `request_batch` on `inputs`. If that fails, call it again on each input alone."""
    responses = request_batch(inputs)
    if len(inputs) == 1 or responses[0].failure is None:
        return responses
    return [response for input in inputs for response in request_batch([input])]
