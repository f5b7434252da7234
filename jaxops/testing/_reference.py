"""The function whose differences are the truth: `f` in the widest precision that it allows."""

import gc
from typing import Any

import numpy as np

from jaxops.testing._layout import (
    FLOAT32,
    FLOAT64,
    Floats,
    Point,
    epsilon,
    join,
    largest_per_slot,
)
from jaxops.testing._options import Options
from jaxops.testing._precision import NATIVE, Precision
from jaxops.testing._problem import Problem
from jaxops.testing._program import Program, Query
from jaxops.testing._rounding import spread
from jaxops.testing._staging import Staged, running, to_arrays


class Reference:
    def __init__(self, problem: Problem, precision: Precision, staged: Staged) -> None:
        self.problem, self.precision, self.opaque = problem, precision, staged.opaque
        self.inputs = [slot.widened(precision.floor) for slot in problem.inputs]
        self._call, self._arrays = staged.call, to_arrays(self.inputs, problem.point)
        with running(precision.floor, problem.device):
            results = self._call(self._arrays)
        self.value = join(results)
        self.eps = max(staged.eps, *(epsilon(x.dtype) for x in [*self.inputs, *results]))

    def at(self, point: Point) -> Floats:
        with running(self.precision.floor, self.problem.device):
            return self._evaluate(to_arrays(self.inputs, point))

    def moved(self, slot: int, vectors: Floats) -> Floats:
        """A row of values for each row of `vectors`, which replaces one input."""
        arrays, values = list(self._arrays), np.empty((len(vectors), self.value.size))
        with running(self.precision.floor, self.problem.device):
            for i, vector in enumerate(vectors):
                arrays[slot] = self.inputs[slot].to_array(vector)
                values[i] = self._evaluate(arrays)
        return values

    def _evaluate(self, arrays: list[Any]) -> Floats:
        try:
            values = join(self._call(arrays))
        except Exception:  # a step left the domain of a function that validates its input
            values = np.empty(0)
        return values if values.shape == self.value.shape else np.full_like(self.value, np.nan)


def rewrites(problem: Problem) -> list[Precision]:
    """Half precision is traced in float32 if `f` allows, which leaves it better constants."""
    is_half = problem.eps > epsilon(FLOAT32)
    sources = [FLOAT32, None] if is_half else [None]
    return [Precision(given, rewritten=True) for given in sources if problem.traceable]


def choose_reference(native: Program, options: Options) -> Reference:
    """The widest form of `f` that runs and is still the same function.

    Called with float64 it may not be: random draws and cutoffs can depend on the dtype.
    """
    problem = native.problem
    if problem.eps > epsilon(FLOAT64):
        if not problem.traceable:
            # The failed traces are garbage, but until they are collected JAX goes on using the
            # 32-bit forms of f's NumPy constants, and the float64 call fails.
            gc.collect()
        direct = _attempt(problem, Precision(FLOAT64), only_if_double=problem.traceable)
        if direct and _same_function(direct.value, native, options):
            return direct
        single = [Precision(FLOAT32)] if problem.eps > epsilon(FLOAT32) else []
        for precision in rewrites(problem) + single:
            if reference := _attempt(problem, precision):
                return reference
    return Reference(problem, NATIVE, _stage(problem, NATIVE))


def _stage(problem: Problem, precision: Precision) -> Staged:
    return Staged(problem.function, [problem.inputs], precision, jit=problem.traceable)


def _attempt(
    problem: Problem, precision: Precision, *, only_if_double: bool = False
) -> Reference | None:
    try:
        staged = _stage(problem, precision)
        if only_if_double and staged.eps > epsilon(FLOAT64):
            return None
        reference = Reference(problem, precision, staged)
    except Exception:  # f refuses this dtype, in any way it likes
        return None
    usable = reference.value.shape == problem.value.shape and np.isfinite(reference.value).all()
    return reference if usable else None


def _same_function(wide: Floats, native: Program, options: Options) -> bool:
    """Whether rounding explains how far the user's own call is from the wide one."""
    problem = native.problem
    gap = np.abs(wide - problem.value)
    close = gap <= max(4 * problem.eps, 1e-4) * largest_per_slot(wide, problem.outputs)
    if close.all():
        return True
    wobble = spread(native, Query(native.modes[0]), options)[0]
    # A result that cancelled, as 1 - cos(x) does near 0, is off by the rounding of its terms.
    explained = np.maximum(largest_per_slot(wobble, problem.outputs), problem.eps * (wobble == 0))
    return bool((close | (gap <= 8 * explained)).all())
