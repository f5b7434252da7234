"""Masked entries: infinities that stay as they are, and so have no derivative to check."""

import dataclasses
from collections.abc import Iterable, Sequence

import jax.numpy as jnp
import numpy as np

from .coordinates import ArraySpec, Floats, Mask, Point, magnitudes, signed_uniform, spans
from .flat_function import Arrays, FlatFunction
from .options import Options


def count_infinities(flat: FlatFunction) -> int:
    return sum(int(np.isinf(x).sum()) for x in (*flat.point, flat.value))


def with_infinities_held(flat: FlatFunction, options: Options) -> FlatFunction:
    """`flat` with 0 for its infinite inputs and outputs, or unchanged if they are not masks."""
    values = [flat.value[span] for span in spans(flat.outputs)]
    pairs = zip(flat.inputs + flat.outputs, [*flat.point, *values], strict=True)
    if any(spec.is_complex and np.isinf(x).any() for spec, x in pairs):
        return flat
    if np.isnan(flat.value).any() or not np.isfinite(flat.value).any():
        return flat

    def restored(floor: np.dtype | None, arrays: Arrays) -> Arrays:
        return flat.function(floor, _replaced(arrays, flat.inputs, flat.point, flat.point))

    def function(floor: np.dtype | None, arrays: Arrays) -> Arrays:
        return _replaced(restored(floor, arrays), flat.outputs, values, map(_finite, values))

    point = [_finite(x) for x in flat.point]
    unmasked = dataclasses.replace(flat, function=restored, point=point)
    if not _stay_infinite(unmasked, np.isinf(flat.value), options):
        return flat
    return dataclasses.replace(unmasked, function=function, value=_finite(flat.value))


def _finite(vector: Floats) -> Floats:
    return np.where(np.isinf(vector), 0.0, vector)


def _replaced(
    arrays: Arrays, specs: Sequence[ArraySpec], originals: Point, constants: Iterable[Floats]
) -> Arrays:
    """The arrays, with the constants wherever the originals are infinite."""
    results = []
    for array, spec, original, constant in zip(arrays, specs, originals, constants, strict=True):
        if (is_held := np.isinf(original)).any():
            fixed = np.where(is_held, constant, 0).reshape(spec.shape).astype(array.dtype)
            array = jnp.where(is_held.reshape(spec.shape), fixed, array)
        results.append(array)
    return results


def _stay_infinite(flat: FlatFunction, is_held: Mask, options: Options) -> bool:
    """Whether those outputs are the same on both sides of the point, as log(0) is not."""
    rng = options.rng("infinities")
    moves = [4 * flat.eps * magnitudes(x) * signed_uniform(rng, x.shape) for x in flat.point]
    for sign in (1, -1):
        try:
            nearby = flat.at([x + sign * move for x, move in zip(flat.point, moves, strict=True)])
        except Exception:  # f validates its input
            return False
        if (nearby != flat.value)[is_held].any():
            return False
    return True
