"""How much rounding noise each output carries, measured from the function's own values."""

import numpy as np

from jaxops.testing._layout import (
    FLOAT32,
    Floats,
    Point,
    epsilon,
    largest,
    largest_per_slot,
    magnitudes,
    signed_uniform,
)
from jaxops.testing._reference import Reference

# Uneven, so that no grid of rounded values lines up with them, and all on one side of the test
# point, so that a kink there is not mistaken for noise.
_OFFSETS = np.array([0.113, 0.229, 0.371, 0.487, 0.641, 0.733, 0.887, 1.0])
_DEGREE = 3
# Rows that span what is left of the samples after the best polynomial of that degree is removed.
_RESIDUALS = np.linalg.svd(np.vander(_OFFSETS, _DEGREE + 1))[0][:, _DEGREE + 1 :].T


def measure_noise(reference: Reference, rng: np.random.Generator) -> Floats:
    """The standard deviation of each output about a smooth curve, near the test point."""
    eps, direction = reference.eps, _direction(reference, rng)
    narrowest, widest = max(32 * eps, 2.0**-30), 2.0**-6
    residual, rise = _scatter(reference, direction, narrowest)
    noise, flat = np.maximum(residual, eps / 2 * np.abs(reference.value)), rise == 0
    # After cancellation, as in 1 - cos(x), a function is a staircase that looks flat or smooth from
    # close by. A wider view shows the stairs. They count as noise only if they are as low as the
    # rounding of ordinary terms, which those of floor(x) are not.
    ordinary = 4 * eps * max(1.0, *(largest(x) for x in reference.problem.point))
    for width in (np.sqrt(narrowest * widest), widest) if narrowest < widest else ():
        residual, rise = _scatter(reference, direction, width)
        stairs = residual * ((residual < ordinary) & (flat | (residual < 0.03 * rise)))
        # An output whose next stair is out of view has stairs like those of its neighbours.
        shared = largest_per_slot(stairs * flat, reference.problem.outputs)
        noise = np.maximum(noise, np.where(flat, shared, stairs))
    return noise


def hides_float32(reference: Reference, rng: np.random.Generator) -> bool:
    """Whether a function that seems to run in float64 rounds to float32 somewhere inside.

    Curvature and kinks grow with the width of the view. Rounding appears once the view spans a few
    float32 steps, and then stays the same.
    """
    if reference.eps >= epsilon(FLOAT32):
        return False
    direction = _direction(reference, rng)
    (close, _), (near, _), (far, rise) = (
        _scatter(reference, direction, width) for width in (2.0**-32, 2.0**-17, 2.0**-11)
    )
    floor = 1000 * np.maximum(close, reference.eps * np.abs(reference.value))
    level = (near > floor) & (far < 16 * near)
    return bool(level.sum() > 0.1 * np.count_nonzero(rise))


def _direction(reference: Reference, rng: np.random.Generator) -> Point:
    return [magnitudes(x) * signed_uniform(rng, x.shape) for x in reference.problem.point]


def _scatter(reference: Reference, direction: Point, width: float) -> tuple[Floats, Floats]:
    """Each output's distance from a cubic, and its rise, over a line of this relative length."""
    point = reference.problem.point
    samples = np.empty((len(_OFFSETS), reference.value.size))
    for i, offset in enumerate(_OFFSETS * width):
        samples[i] = reference.at([x + offset * v for x, v in zip(point, direction, strict=True)])
    samples -= samples[0].copy()
    residuals = 0.75 * np.abs(_RESIDUALS @ samples).max(axis=0)
    return np.where(np.isfinite(residuals), residuals, 0.0), np.abs(samples[-1])
