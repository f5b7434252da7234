"""How much rounding noise each output carries, measured from the function's own values."""

import numpy as np

from jaxops.testing._layout import Floats, largest, magnitudes
from jaxops.testing._reference import Reference

# Uneven, so that no grid of rounded values lines up with them, and all on one side of the test
# point, so that a kink there is not mistaken for noise.
_OFFSETS = np.array([0.113, 0.229, 0.371, 0.487, 0.641, 0.733, 0.887, 1.0])
_DEGREE = 3
# Rows that span what is left of the samples after the best polynomial of that degree is removed.
_RESIDUALS = np.linalg.svd(np.vander(_OFFSETS, _DEGREE + 1))[0][:, _DEGREE + 1 :].T


def measure_noise(reference: Reference, rng: np.random.Generator) -> Floats:
    """The standard deviation of each output about a smooth curve, near the test point."""
    point, eps = reference.problem.point, reference.eps
    direction = [
        magnitudes(x) * rng.uniform(0.5, 1, x.size) * rng.choice([-1, 1], x.size) for x in point
    ]

    def scatter(width: float) -> tuple[Floats, Floats]:
        samples = np.empty((len(_OFFSETS), reference.value.size))
        for i, offset in enumerate(_OFFSETS * width):
            samples[i] = reference.at(
                [x + offset * v for x, v in zip(point, direction, strict=True)]
            )
        samples -= samples[0].copy()
        residuals = np.abs(_RESIDUALS @ samples).max(axis=0)
        return np.where(np.isfinite(residuals), residuals * 0.75, 0.0), np.abs(samples[-1])

    narrowest, widest = max(32 * eps, 2.0**-30), 2.0**-6
    noise = np.maximum(scatter(narrowest)[0], eps / 2 * np.abs(reference.value))
    # After cancellation, as in 1 - cos(x), a function is a staircase that looks smooth from close
    # by. A wider view shows the stairs. They count as noise only if they are as low as the rounding
    # of ordinary terms, which those of floor(x) are not.
    ordinary = 4 * eps * max(1.0, *(largest(x) for x in point))
    for width in (np.sqrt(narrowest * widest), widest) if narrowest < widest else ():
        residual, rise = scatter(width)
        noise = np.where(
            residual < np.minimum(ordinary, 0.03 * rise), np.maximum(noise, residual), noise
        )
    return noise
