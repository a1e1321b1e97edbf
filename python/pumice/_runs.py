"""Runs that are under way, or are prepared for the same tensors again and again."""

import math
from numbers import Real
from typing import Any

from . import _native
from ._errors import BadInputError, TimedOutError

# An array for each output, but for those that were left on the device. One that is left out is None
# here, and missing from what the caller gets.
Results = dict[str, Any]


class Submission:
    """A run that may still be under way, from `Model.submit` or `Binding.submit`."""

    def __init__(self, handle: _native.Submission, results: Results, /) -> None:
        self._handle = handle
        self._results = results

    def done(self) -> bool:
        """Whether the run is over, so that `wait` would return or raise at once."""
        return self._handle.wait_for(0)

    def wait(self, timeout: float | None = None) -> Results:
        """What `Model.run` would have given. After `timeout` seconds it raises `TimedOutError`."""
        if timeout is not None:
            if not isinstance(timeout, Real):
                raise BadInputError(f"cannot wait for {timeout!r}\n  give a number of seconds")
            if not self._handle.wait_for(float(timeout)):
                raise TimedOutError(
                    f"the run is not over after {timeout} s\n  wait again, or cancel it"
                )
        trim(self._results, self._handle.wait())
        return delivered(self._results)

    def cancel(self) -> None:
        """Stops the run before its next segment, and does not wait.

        `wait` then raises `CancelledError`, and the state is as it was. If the device already has
        the last segment, the run ends as usual.
        """
        self._handle.cancel()


class Binding:
    """An entry point with fixed tensors, from `Model.bind`."""

    def __init__(self, handle: _native.Binding, results: Results, /) -> None:
        self._handle = handle
        self._results = results
        self._tensors = delivered(results)

    def run(self) -> Results:
        """Runs on what the inputs hold now, and gives the output tensors once they are written."""
        self._handle.run()
        return self._tensors.copy()

    def submit(self) -> Submission:
        """Starts such a run. Work on the tensors that is called for later comes after it."""
        return Submission(self._handle.submit(), self._results)


def trim(results: Results, types: list[_native.HostType]) -> None:
    """Replaces each array that had room to spare with the elements at its start."""
    for (name, result), actual in zip(results.items(), types, strict=True):
        shape = tuple(actual.shape)
        if result is not None and result.shape != shape:
            results[name] = result.reshape(-1)[: math.prod(shape)].reshape(shape).copy()


def delivered(results: Results) -> Results:
    return {name: result for name, result in results.items() if result is not None}
