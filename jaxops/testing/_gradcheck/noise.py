"""How much rounding noise each output carries, measured from the function's own values."""

import itertools

import numpy as np

from .coordinates import (
    BFLOAT16,
    FLOAT32,
    FLOAT64,
    Floats,
    Point,
    epsilon,
    largest,
    largest_per_array,
    magnitudes,
    signed_uniform,
    spans,
)
from .reference import Reference

# Uneven, so that no grid of rounded values lines up with them, and all on one side of the test
# point, so that a kink there is not mistaken for noise.
_OFFSETS = np.array([0.113, 0.229, 0.371, 0.487, 0.641, 0.733, 0.887, 1.0])
_DEGREE = 3
# Rows that span what is left of the samples after the best polynomial of that degree is removed.
_RESIDUALS = np.linalg.svd(np.vander(_OFFSETS, _DEGREE + 1))[0][:, _DEGREE + 1 :].T

# Relative lengths of the lines on which hidden rounding is looked for. The closest is too short
# for float32 to resolve, and each of the others is 32 times the one before.
_CLOSEST, _WIDTHS = 2.0**-32, (2.0**-17, 2.0**-12, 2.0**-7, 2.0**-2)
_NARROW_DTYPES = (BFLOAT16, np.dtype(np.float16), FLOAT32)


def measure_noise(reference: Reference, rng: np.random.Generator) -> Floats:
    """The standard deviation of each output about a smooth curve, near the test point."""
    eps, direction = reference.eps, _direction(reference, rng)
    # Long enough for the samples to round differently, short enough for a cubic to fit.
    narrowest, widest = max(32 * eps, 2.0**-30), 2.0**-6
    residual, rise = _scatter(_samples(reference, direction, narrowest))
    unmoved, value = rise == 0, reference.value
    # A zero that does not move may be what is left of terms as large as its neighbours.
    sizes = np.concatenate([magnitudes(value[span]) for span in spans(reference.flat.outputs)])
    noise = np.maximum(residual, eps / 2 * np.where(unmoved, sizes, np.abs(value)))
    # After cancellation, as in 1 - cos(x), a function is a staircase that looks flat or smooth from
    # close by. A wider view shows the stairs. They count as noise only if they are as low as the
    # rounding of ordinary terms, which those of floor(x) are not. The factors are empirical: larger
    # ones excuse more cancellation, and take more real steps for noise.
    ordinary = 4 * eps * max(1.0, *(largest(x) for x in reference.flat.point))
    if reference.opaque:  # it could not be widened, so larger terms cancel visibly
        ordinary *= 256
    for width in (np.sqrt(narrowest * widest), widest) if narrowest < widest else ():
        residual, rise = _scatter(_samples(reference, direction, width))
        # Scatter over 3% of the rise is taken for the function's own shape.
        stairs = residual * ((residual < ordinary) & (unmoved | (residual < 0.03 * rise)))
        # An output whose next stair is out of view has stairs like those of its neighbours.
        shared = largest_per_array(stairs * unmoved, reference.flat.outputs)
        noise = np.maximum(noise, np.where(unmoved, shared, stairs))
    return noise


def hidden_epsilon(reference: Reference, rng: np.random.Generator) -> float:
    """The rounding inside a function that cannot be traced, as far as its values betray it."""
    direction = _direction(reference, rng)
    samples = {width: _samples(reference, direction, width) for width in (_CLOSEST, *_WIDTHS)}
    known = max(reference.eps, _unused_digits(reference, samples))
    # A plateau cannot tell one half precision from the other.
    return known if known > epsilon(FLOAT32) else max(known, _plateau(reference, samples))


def _unused_digits(reference: Reference, samples: dict[float, Floats]) -> float:
    """Results that were rounded last of all have exactly the digits of a narrower dtype."""
    found = 0.0
    for span in spans(reference.flat.outputs):
        values = np.stack([rows[:, span] for rows in samples.values()])
        varying = values[np.isfinite(values) & (values != reference.value[span])]
        mantissas = np.frexp(varying)[0]
        for eps in map(epsilon, _NARROW_DTYPES):
            if (mantissas % eps).any() and not (mantissas % (eps / 2)).any():
                found = max(found, eps)
    return found


def _plateau(reference: Reference, samples: dict[float, Floats]) -> float:
    """Curvature and kinks grow with the width of the view, while rounding stays the same."""
    scatter = {width: _scatter(rows) for width, rows in samples.items()}
    # Any narrower dtype rounds far more than 1000 times as coarsely as float64.
    floor = 1000 * np.maximum(scatter[_CLOSEST][0], epsilon(FLOAT64) * np.abs(reference.value))
    for narrow, wide in itertools.pairwise(_WIDTHS):
        (near, low_rise), (far, rise) = scatter[narrow], scatter[wide]
        size = np.abs(reference.value) + rise / wide
        # From one width to the next, rounding grows by 1 and a slope by 32; 8 parts the two.
        level = (near > floor) & (far < 8 * near) & (near < 8 * far) & (rise > 8 * low_rise)
        level &= far < 4 * epsilon(BFLOAT16) * size  # a few roundings of the coarsest dtype
        # A tenth of the outputs must agree, as a few can look level by chance. 100 epsilons is
        # midway between float32 and float16 on a log scale.
        if level.sum() > 0.1 * np.count_nonzero(rise):
            is_single = np.median((far / size)[level]) < 100 * epsilon(FLOAT32)
            return epsilon(FLOAT32 if is_single else BFLOAT16)
    return 0.0


def _direction(reference: Reference, rng: np.random.Generator) -> Point:
    return [magnitudes(x) * signed_uniform(rng, x.shape) for x in reference.flat.point]


def _samples(reference: Reference, direction: Point, width: float) -> Floats:
    """The outputs along a line of this relative length."""
    point = reference.flat.point
    samples = np.empty((len(_OFFSETS), reference.value.size))
    for i, offset in enumerate(_OFFSETS * width):
        samples[i] = reference.at([x + offset * v for x, v in zip(point, direction, strict=True)])
    return samples


def _scatter(samples: Floats) -> tuple[Floats, Floats]:
    """Each output's distance from a cubic, and its rise."""
    rises = samples - samples[0]
    # The largest of four normal residuals averages 1.5 standard deviations; this leaves about 1.
    residuals = 0.75 * np.abs(_RESIDUALS @ rises).max(axis=0)
    return np.where(np.isfinite(residuals), residuals, 0.0), np.abs(rises[-1])
