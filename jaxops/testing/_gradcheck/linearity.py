"""A derivative is linear in its seed at every size. A rule that clips or flushes it is not."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from .autodiff import Autodiff, Probe, describe
from .context import Context, Verdict
from .coordinates import FLOAT32, epsilon, largest, largest_per_array
from .options import MODE_NAMES
from .tolerances import measured_allowance, plain_allowance

# Powers of two, by which a linear rule scales exactly. Each ladder starts at its far end, and a
# lower rung is tried only where the result overflows, or to name the least factor that fails.
_UP, _DOWN = (48, 24, 12, 6, 3), (-40, -20, -10)
# A loop that runs until its error is under a fixed bound may never end on a huge seed, and rightly
# stops at once on a tiny one. Half precision has no range to spare.
_MODEST = (6, 3)
_ALLOWED = 0.01  # of the largest entry: an iterative rule is linear only to its own tolerance


def require_linear(ctx: Context, autodiff: Autodiff, probe: Probe) -> None:
    """Scale the first row of a dense probe."""
    is_modest = autodiff.iterates or autodiff.eps > epsilon(FLOAT32)
    for ladder in (_MODEST,) if is_modest else (_UP, _DOWN):
        failed = None
        for power in ladder:
            verdict = _at_scale(ctx, autodiff, probe, 2.0**power)
            if verdict and verdict.passed:
                break
            failed = (power, verdict) if verdict else failed
        if failed:
            power, verdict = failed
            word = "cotangent" if probe.mode == "rev" else "tangent"
            raise ctx.failure(
                "mismatch",
                f"{MODE_NAMES[probe.mode]} is wrong for a {word} near {2.0**power:.2g}, "
                "though right for one near 1",
                f"worst entry: {describe(autodiff, probe, *verdict.worst)}",
                verdict.values("the rule", "a linear one"),
                f"likely cause: the rule is not linear; it {'clips' if power > 0 else 'loses'} "
                f"{'large' if power > 0 else 'small'} values",
                cause="nonlinear",
            )


def _at_scale(ctx: Context, autodiff: Autodiff, probe: Probe, factor: float) -> Verdict | None:
    """None if the dtype's range does not allow the comparison."""
    unit = autodiff.evaluate(probe)[:1]
    ranges = [jnp.finfo(spec.dtype) for spec in autodiff.inputs + autodiff.outputs]
    tiny, huge = max(float(r.tiny) for r in ranges), min(float(r.max) for r in ranges)
    size = factor * largest(unit)
    # Near the ends of the range a right rule may flush, or saturate as `nan_to_num` does.
    if size > huge**0.75 if factor > 1 else 0 < size < tiny**0.5:
        return None
    scaled = dataclasses.replace(probe, rows=factor * probe.rows[:1])
    result = autodiff.evaluate_at(scaled, ctx.flat.point)
    if not np.isfinite(result).all():
        return None
    expected, scale = factor * unit, largest_per_array(unit, autodiff.targets(probe))

    def rounding() -> np.ndarray:
        measured = measured_allowance(autodiff, probe, ctx.options)[:1]
        return factor * (plain_allowance(autodiff, probe, unit) + measured) + tiny**0.5

    # The user's `atol` is meant for seeds near 1.
    allowed = factor * (_ALLOWED * scale + ctx.options.atol)
    return ctx.compare(result, expected, allowed, rounding)
