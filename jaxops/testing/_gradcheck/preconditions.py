"""Conditions without which no comparison means anything: finite, smooth, typed and resolved."""

import numpy as np

from .autodiff import Autodiff, Probe, describe
from .context import Context
from .coordinates import FLOAT32, Floats, entry_name, epsilon, largest, spans, typical
from .finite_differences import FiniteDifferences, Slopes
from .options import MODE_NAMES

_COARSEST_RESOLUTION = 0.05  # with differences coarser than this, a pass would say too little


def require_finite_point(ctx: Context) -> None:
    flat = ctx.flat
    for specs, values in ((flat.inputs, np.concatenate(flat.point)), (flat.outputs, flat.value)):
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise ctx.failure(
                "non-finite",
                "non-finite value at the test point",
                f"{entry_name(specs, bad[0])} is {values[bad[0]]}",
                "Choose a point where f and its arguments are finite, or leave a non-finite "
                "argument out of argnums.",
            )


def require_finite_derivative(ctx: Context, autodiff: Autodiff, probe: Probe) -> None:
    result = autodiff.evaluate(probe)
    if (bad := np.argwhere(~np.isfinite(result))).size:
        row, column = bad[0]
        raise ctx.failure(
            "non-finite",
            f"non-finite derivative in {MODE_NAMES[probe.mode]}, where f is finite",
            f"{describe(autodiff, probe, row, column)} is {result[row, column]}",
            "Either the slope is infinite or overflows here, or the rule computes something like "
            "0 * inf, for instance in the unused branch of a where.",
        )


def require_types(ctx: Context, autodiff: Autodiff, mode: str) -> None:
    """Run `mode` once, and check the shape and dtype of all that it returns."""
    try:
        values, derivatives = autodiff.raw_results(mode)
    except Exception as error:
        remedy = []
        if mode != "rev" and "custom_vjp" in str(error):
            remedy = ['f has no forward mode. To check reverse mode alone, pass modes=("rev",).']
        elif mode == "rev" and "Reverse-mode differentiation does not work" in str(error):
            remedy = ['f has no reverse mode. To check forward mode alone, pass modes=("fwd",).']
        headline = f"{MODE_NAMES[mode]} raised {type(error).__name__}: {error}"
        is_type = not remedy and any(word in str(error) for word in ("shape", "dtype"))
        raise ctx.failure("type" if is_type else "unsupported", headline, *remedy) from error
    word, specs = ("cotangent", autodiff.inputs) if mode == "rev" else ("tangent", autodiff.outputs)
    for what, arrays, expected in (("value", values, autodiff.outputs), (word, derivatives, specs)):
        for array, spec in zip(arrays, expected, strict=True):
            if (np.shape(array), array.dtype) != (spec.shape, spec.dtype):
                raise ctx.failure(
                    "type",
                    f"in {MODE_NAMES[mode]} the {what} of {spec.name} has shape {np.shape(array)} "
                    f"and dtype {array.dtype}, expected {spec.shape} and {spec.dtype}",
                )


def require_smooth(ctx: Context, autodiff: Autodiff, probe: Probe, slopes: Slopes) -> None:
    if slopes.jump.any():
        at = np.unravel_index(np.abs(slopes.jump).argmax(), slopes.jump.shape)
        raise ctx.failure(
            "kink",
            "f has a kink or a jump at the test point, so it has no derivative to check",
            f"{describe(autodiff, probe, int(at[0]), int(at[1]))}: the slopes to the left and to "
            f"the right differ by {abs(slopes.jump[at]):.3g}",
            "Move the point away from ties, zeros and thresholds.",
        )
    if (bad := np.argwhere(np.isinf(slopes.error))).size:
        raise ctx.failure(
            "non-finite",
            "f is non-finite, or raises, arbitrarily close to the test point",
            f"no step gives {describe(autodiff, probe, *bad[0])}",
            "Move the point away from the edge of the domain.",
        )


def require_resolved(
    ctx: Context, differences: FiniteDifferences, index: int, slopes: Slopes, claims: Floats
) -> None:
    """Refuse to pass a derivative that the differences are too coarse to contradict."""
    flat = ctx.flat
    size = typical(flat.point[index])
    # Empirical: the multiple of the noise up to which f counts as constant. Only float64 has the
    # digits to be generous without passing real slopes unchecked.
    noise_units = 1e4 if differences.reference.eps < epsilon(FLOAT32) else 4.0
    for output, span in zip(flat.outputs, spans(flat.outputs), strict=True):
        steepest = largest(slopes.value[:, span])
        error = largest(slopes.error[:, span])
        claimed = largest(claims[span])
        scale = max(steepest, claimed, largest(slopes.secant[:, span]))
        if error <= _COARSEST_RESOLUTION * scale + ctx.slack(np.array(scale)):
            continue
        # If both sides say that f is constant to within its rounding, they agree.
        if max(steepest, claimed) * size <= noise_units * largest(differences.noise[span]):
            continue
        raise ctx.failure(
            "inconclusive",
            f"inconclusive: f is too noisy here to measure d {output.name} / d "
            f"{flat.inputs[index].name}",
            f"differences give slopes up to {steepest:.3g}, with errors up to {error:.3g}",
            "Let f compute in the dtype of its arguments, so that float64 can be used, choose a "
            "better conditioned point, or state a tolerance with rtol.",
        )
