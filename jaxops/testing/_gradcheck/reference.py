"""The function whose differences are the truth: `f` in the widest precision that it allows."""

import gc
from typing import Any

import numpy as np

from .autodiff import Autodiff, Probe
from .coordinates import FLOAT32, FLOAT64, Floats, Point, epsilon, join, largest_per_array
from .flat_function import FlatFunction
from .options import Options
from .staging import NATIVE, Precision, Staged, running, to_arrays
from .tolerances import rounding_sensitivity


class Reference:
    def __init__(self, flat: FlatFunction, precision: Precision, staged: Staged) -> None:
        self.flat, self.precision, self.opaque = flat, precision, staged.opaque
        self.inputs = [spec.widened(precision.floor) for spec in flat.inputs]
        self._call, self._arrays = staged.call, to_arrays(self.inputs, flat.point)
        with running(precision.floor, flat.device):
            results = self._call(self._arrays)
        self.value = join(results)
        self.eps = max(staged.eps, *(epsilon(x.dtype) for x in [*self.inputs, *results]))

    def at(self, point: Point) -> Floats:
        with running(self.precision.floor, self.flat.device):
            return self._evaluate(to_arrays(self.inputs, point))

    def moved(self, index: int, vectors: Floats) -> Floats:
        """A row of values for each row of `vectors`, which replaces one input."""
        arrays, values = list(self._arrays), np.empty((len(vectors), self.value.size))
        with running(self.precision.floor, self.flat.device):
            for i, vector in enumerate(vectors):
                arrays[index] = self.inputs[index].to_array(vector)
                values[i] = self._evaluate(arrays)
        return values

    def _evaluate(self, arrays: list[Any]) -> Floats:
        try:
            values = join(self._call(arrays))
        except Exception:  # a step left the domain of a function that validates its input
            values = np.empty(0)
        return values if values.shape == self.value.shape else np.full_like(self.value, np.nan)


def rewrites(flat: FlatFunction) -> list[Precision]:
    """Half precision is traced in float32 if `f` allows, which leaves it better constants."""
    is_half = flat.eps > epsilon(FLOAT32)
    sources = [FLOAT32, None] if is_half else [None]
    return [Precision(given, rewritten=True) for given in sources if flat.traceable]


def choose_reference(native: Autodiff, options: Options) -> Reference:
    """The widest form of `f` that runs and is still the same function.

    Called with float64 it may not be: random draws and cutoffs can depend on the dtype.
    """
    flat = native.flat
    if flat.eps > epsilon(FLOAT64):
        if not flat.traceable:
            # The failed traces are garbage, but until they are collected JAX goes on using the
            # 32-bit forms of f's NumPy constants, and the float64 call fails.
            gc.collect()
        direct = _attempt(flat, Precision(FLOAT64), only_if_double=flat.traceable)
        if direct and _same_function(direct.value, native, options):
            return direct
        single = [Precision(FLOAT32)] if flat.eps > epsilon(FLOAT32) else []
        for precision in rewrites(flat) + single:
            if reference := _attempt(flat, precision):
                return reference
    return Reference(flat, NATIVE, _stage(flat, NATIVE))


def _stage(flat: FlatFunction, precision: Precision) -> Staged:
    return Staged(flat.function, [flat.inputs], precision, jit=flat.traceable)


def _attempt(
    flat: FlatFunction, precision: Precision, *, only_if_double: bool = False
) -> Reference | None:
    try:
        staged = _stage(flat, precision)
        if only_if_double and staged.eps > epsilon(FLOAT64):
            return None
        reference = Reference(flat, precision, staged)
    except Exception:  # f refuses this dtype, in any way it likes
        return None
    usable = reference.value.shape == flat.value.shape and np.isfinite(reference.value).all()
    return reference if usable else None


def _same_function(wide: Floats, native: Autodiff, options: Options) -> bool:
    """Whether rounding explains how far the user's own call is from the wide one."""
    flat = native.flat
    gap = np.abs(wide - flat.value)
    # A few roundings, or four digits: another random draw or cutoff usually differs by far more.
    close = gap <= max(4 * flat.eps, 1e-4) * largest_per_array(wide, flat.outputs)
    if close.all():
        return True
    sensitivity = rounding_sensitivity(native, Probe(native.modes[0]), options)[0]
    # A result that cancelled, as 1 - cos(x) does near 0, is off by the rounding of its terms.
    explained = np.maximum(
        largest_per_array(sensitivity, flat.outputs), flat.eps * (sensitivity == 0)
    )
    # An empirical margin: too small rejects a good reference, too large accepts another function.
    return bool((close | (gap <= 8 * explained)).all())
