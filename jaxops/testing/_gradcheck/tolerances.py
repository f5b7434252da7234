"""How far a right derivative can be off, given the precision that it is computed in."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np

from .autodiff import Autodiff, Probe
from .coordinates import (
    FLOAT32,
    Floats,
    epsilon,
    largest,
    largest_per_array,
    signed_uniform,
    spans,
    typical,
)
from .options import Options

# The counts and margins in this file are empirical: larger ones raise fewer false alarms on right
# rules, and let larger faults pass.
_TRIALS = 4  # each costs one more run of the derivative
_MARGIN = 3  # on an error that is estimated, not bounded


def plain_allowance(autodiff: Autodiff, probe: Probe, truth: Floats) -> Floats:
    """The rounding of a well-conditioned result. It costs no further run."""
    flat, eps = autodiff.flat, max(autodiff.eps, autodiff.constants_eps)
    terms = max(flat.value.size, sum(spec.size for spec in flat.inputs))
    # A sum's rounding grows as the root of its length; 14 more cover a chain of operations.
    # Half precision gets no allowance for length: its long sums belong in float32.
    summing = 0.0 if autodiff.eps > epsilon(FLOAT32) else (14 + 2 * math.sqrt(terms)) * autodiff.eps
    # In float64 each row stands alone, which keeps small entries in sight beside huge ones.
    scale = largest_per_array(truth, autodiff.targets(probe), by_row=eps < epsilon(FLOAT32))
    underflow = max(
        float(jnp.finfo(spec.dtype).tiny) for spec in autodiff.inputs + autodiff.outputs
    )
    # One rounding of the entry, and two of the largest entry, from which it may have cancelled.
    return eps * np.abs(truth) + ((2 * eps + summing) * scale + underflow)


def measured_allowance(autodiff: Autodiff, probe: Probe, options: Options) -> Floats:
    """What conditioning and cancellation add to the plain allowance."""
    sensitivity = rounding_sensitivity(autodiff, probe, options)
    allowance = _MARGIN * sensitivity
    for span in spans(autodiff.targets(probe)):
        # Four trials can miss an entry's own noise; its neighbours' then stands in.
        allowance[:, span] += _MARGIN * sensitivity[:, span].mean(axis=1, keepdims=True)
    return allowance


def rounding_sensitivity(autodiff: Autodiff, probe: Probe, options: Options) -> Floats:
    """How much a result moves when its inputs move by a unit or two in the last place.

    Rounding errors are drawn anew by such a move, while a fault in the rule stays what it is.
    """
    rng, result = options.rng("spread"), autodiff.evaluate(probe)

    def nudged(values: Floats) -> Floats:
        # The move is at least 0.625 eps, over half a unit in the last place, so it survives.
        return values * (1 + 1.25 * autodiff.eps * signed_uniform(rng, values.shape))

    sensitivity = np.zeros_like(result)
    for _ in range(_TRIALS):
        point = [nudged(x) for x in autodiff.flat.point]
        moved = _nearby(autodiff, dataclasses.replace(probe, rows=nudged(probe.rows)), point)
        sensitivity = np.maximum(sensitivity, np.abs(moved - result))
    return sensitivity


def saturation_allowance(autodiff: Autodiff, probe: Probe, eps: float) -> Floats | float:
    """Rules such as 1 - tanh(x)**2 are exact only to a rounding of the function's value.

    That error does not move with the last place of x, so `rounding_sensitivity` misses it. Entries
    that stay the same when x moves a long way belong to a linear map and get nothing.
    """
    if probe.index is None:
        return 0.0
    flat = autodiff.flat
    values = [largest(flat.value[span]) for span in spans(flat.outputs)]
    sizes = [typical(x) for x in flat.point]
    if probe.mode == "rev":
        slopes = [values[probe.index] / size for size in sizes]
    else:
        slopes = [value / sizes[probe.index] for value in values]
    nonlinear = _nearby(autodiff, probe, [x / 4 for x in flat.point]) != autodiff.evaluate(probe)
    widths = [spec.size for spec in autodiff.targets(probe)]
    # Such a function flattens out within about log(1 / eps) of the lengths on which it varies.
    return -math.log(eps) * eps * np.repeat(slopes, widths) * nonlinear


def phase_allowance(autodiff: Autodiff, probe: Probe) -> Floats | float:
    """A float32 angle of 1,000, as in a rotary embedding, is exact only to 1e-4.

    If it is built from positions alone, no input moves it, so `rounding_sensitivity` misses it.
    """
    try:
        tuned, detuned = (x.evaluate_at(probe, x.flat.point) for x in autodiff.tuned_and_detuned)
    except Exception:  # it cannot be traced, or not run in float64
        return 0.0
    moved = np.nan_to_num(detuned - tuned, posinf=0, neginf=0)
    return _MARGIN * largest_per_array(moved, autodiff.targets(probe))


def _nearby(autodiff: Autodiff, probe: Probe, point: list[Floats]) -> Floats:
    """The result at `point` where that is in the function's domain, elsewhere at the test point."""
    try:
        moved = autodiff.evaluate_at(probe, point)
    except Exception:  # f validates its input
        return autodiff.evaluate(probe)
    return np.where(np.isfinite(moved), moved, autodiff.evaluate(probe))


def combined_error(rows: Floats, errors: Floats) -> Floats:
    """The error of `rows @ errors.T`.

    Independent errors add in quadrature. Adding their sizes instead would let one wrong entry hide
    among thousands. The plain sum is still an upper bound.
    """
    unit = errors.max(axis=1, initial=np.finfo(float).tiny)  # or the squares could overflow
    shares = np.maximum(errors / unit[:, None], 1e-100)  # or underflow
    quadrature = np.sqrt(rows**2 @ (shares**2).T) * unit
    return np.minimum(_MARGIN * quadrature, np.abs(rows) @ errors.T)
