"""The function whose differences are the truth: `f` in the widest precision that it allows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxops.testing._layout import FLOAT32, FLOAT64, Floats, Point, epsilon, join, largest_per_slot
from jaxops.testing._options import Options
from jaxops.testing._precision import inspect_precision
from jaxops.testing._problem import Arrays, Problem
from jaxops.testing._program import Program, Query, running, to_arrays
from jaxops.testing._rounding import spread


class Reference:
    """Evaluates `f` with its arguments raised to `floor`."""

    def __init__(self, problem: Problem, floor: np.dtype | None) -> None:
        self.problem, self.floor = problem, floor
        self.inputs = [slot.widened(floor) for slot in problem.inputs]
        self._arrays = to_arrays(self.inputs, problem.point)

        def function(arrays: Arrays) -> Arrays:
            return problem.function(arrays, floor)

        with running(problem, floor):
            try:
                compiled = jax.jit(function)
                inner_eps, self.opaque = inspect_precision(compiled.trace(self._arrays).jaxpr)
                self._run: Callable[[list[Any]], Arrays] = compiled
            except Exception:  # whatever stops tracing, the eager call shows if it matters
                inner_eps, self.opaque = 0.0, True
                self._run = lambda arrays: function(jax.device_put(arrays))
            results = self._run(self._arrays)
            self.value = join(results)
        self.eps = max(inner_eps, *(epsilon(x.dtype) for x in [*self.inputs, *results]))

    def at(self, point: Point) -> Floats:
        with running(self.problem, self.floor):
            return self._evaluate(to_arrays(self.inputs, point))

    def moved(self, slot: int, vectors: Floats) -> Floats:
        """A row of values for each row of `vectors`, which replaces one input."""
        arrays, values = list(self._arrays), np.empty((len(vectors), self.value.size))
        with running(self.problem, self.floor):
            for i, vector in enumerate(vectors):
                arrays[slot] = self.inputs[slot].to_array(vector)
                values[i] = self._evaluate(arrays)
        return values

    def _evaluate(self, arrays: list[Any]) -> Floats:
        try:
            values = join(self._run(arrays))
        except Exception:  # a step left the domain of a function that validates its input
            values = np.empty(0)
        return values if values.shape == self.value.shape else np.full_like(self.value, np.nan)


def choose_reference(native: Program, options: Options) -> Reference:
    """The widest form of `f` that runs and is still the same function.

    It may not be: random draws and cutoffs can depend on the dtype or on `jax_enable_x64`.
    """
    problem = native.problem
    if native.eps == epsilon(FLOAT64):
        return Reference(problem, None)
    double = _attempt(problem, FLOAT64)
    if double and _same_function(double.value, native, options):
        return double
    # Half precision can be far off by its own fault, so there float32 has the last word.
    single = _attempt(problem, FLOAT32) if native.eps > epsilon(FLOAT32) else None
    if double and single and _close(double.value, single.value, problem, epsilon(FLOAT32)).all():
        return double
    return single or Reference(problem, None)


def _attempt(problem: Problem, floor: np.dtype) -> Reference | None:
    try:
        reference = Reference(problem, floor)
    except Exception:  # f refuses this dtype, in any way it likes
        return None
    usable = reference.value.shape == problem.value.shape and np.isfinite(reference.value).all()
    return reference if usable else None


def _close(wide: Floats, narrow: Floats, problem: Problem, eps: float) -> np.ndarray:
    return np.abs(wide - narrow) <= max(4 * eps, 1e-4) * largest_per_slot(wide, problem.outputs)


def _same_function(wide: Floats, native: Program, options: Options) -> bool:
    problem = native.problem
    close = _close(wide, problem.value, problem, native.eps)
    if close.all():
        return True
    wobble = spread(native, Query(native.modes[0]), options)[0]
    # A result that cancelled, as 1 - cos(x) does near 0, is off by the rounding of its terms.
    explained = 8 * np.maximum(
        largest_per_slot(wobble, problem.outputs), native.eps * (wobble == 0)
    )
    return bool((close | (np.abs(wide - problem.value) <= explained)).all())
