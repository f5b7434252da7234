"""Checks of one automatic derivative against another: precisions, modes and transforms."""

import numpy as np

from .autodiff import CONSTANT_ROW, Autodiff, Probe, describe
from .context import Context, Verdict
from .coordinates import FLOAT32, Floats, epsilon, spans
from .options import MODE_NAMES
from .tolerances import (
    combined_error,
    measured_allowance,
    phase_allowance,
    plain_allowance,
    saturation_allowance,
)

# Approximations of special functions lose this much in float32 with no fault in the rule.
_APPROXIMATION = 1e-4


def _rounding(ctx: Context, autodiff: Autodiff, probe: Probe, accurate: Autodiff) -> Floats:
    saturation = saturation_allowance(accurate, probe, autodiff.eps)
    return measured_allowance(autodiff, probe, ctx.options) + saturation


def _compare(
    ctx: Context, autodiff: Autodiff, probe: Probe, other: Floats, wide: Autodiff | None = None
) -> Verdict:
    """`autodiff`'s result against `other`, which is rounded likewise unless it is `wide`'s."""
    sides = 1 if wide else 2

    def measured() -> Floats:
        return sides * _rounding(ctx, autodiff, probe, wide or autodiff)

    plain = sides * plain_allowance(autodiff, probe, other)
    if wide:
        plain += _APPROXIMATION * np.abs(other)
    verdict = ctx.compare(autodiff.evaluate(probe), other, plain, measured)
    if verdict.passed:  # the last allowance takes two more programs
        return verdict
    return Verdict(verdict.claim, other, verdict.tolerance + phase_allowance(autodiff, probe))


def require_same_value(ctx: Context, autodiff: Autodiff, mode: str) -> None:
    probe = Probe(mode)
    verdict = _compare(ctx, autodiff, probe, ctx.flat.value[None])
    if not verdict.passed:
        raise ctx.failure(
            "value",
            f"the value of f changes under {MODE_NAMES[mode]}{' and jit' if autodiff.jit else ''}",
            f"worst entry: {describe(autodiff, probe, *verdict.worst)}",
            verdict.values(MODE_NAMES[mode], "a plain call"),
        )


def require_same_as_wide(ctx: Context, native: Autodiff, wide: Autodiff, probe: Probe) -> None:
    """The derivative in the user's dtypes against the wider one that differences have verified."""
    assert probe.index is not None
    verdict = _compare(ctx, native, probe, wide.evaluate(probe), wide)
    source = native.sources(probe)[probe.index]
    ctx.record(verdict, native.targets(probe), probe.mode, source.name, f"the {wide.floor} rule")
    if verdict.passed:
        return
    row, column = verdict.worst
    dtype = max((spec.dtype for spec in native.inputs + native.outputs), key=epsilon)
    details = [
        f"worst entry: {describe(native, probe, row, column)}",
        verdict.values(str(dtype), str(wide.floor)),
    ]
    # Entries that are right alone but wrong in a long sum of one sign were added up too coarsely.
    # Twice the other rows' relative error is the sign of it; this names the cause, nothing more.
    errors, sizes = verdict.error.max(axis=1), np.abs(verdict.truth).max(axis=1)
    others = np.arange(len(errors)) != CONSTANT_ROW
    stands_out = errors[row] / sizes[row] > 2 * errors[others].sum() / sizes[others].sum()
    lost = not probe.is_basis and row == CONSTANT_ROW and stands_out
    if lost:
        wider = "float32" if native.eps > epsilon(FLOAT32) else "float64"
        details.append(f"likely cause: lost accumulation; add up in {wider} and round once")
    ctx.illustrate(verdict, probe.mode, "results", f"seeds on {source.name}")
    raise ctx.failure(
        "precision",
        f"{MODE_NAMES[probe.mode]} is right in {wide.floor} but wrong in {dtype}",
        *details,
        cause="lost accumulation" if lost else None,
    )


def require_transposes(ctx: Context, autodiff: Autodiff, push: Probe, pull: Probe) -> None:
    """u · (J v) = (Jᵀ u) · v. No differences are involved, so this holds to rounding."""
    assert push.index is not None
    assert pull.index is not None
    columns, span = spans(autodiff.inputs)[push.index], spans(autodiff.outputs)[pull.index]
    pushed, pulled = autodiff.evaluate(push), autodiff.evaluate(pull)

    def bound(of_push: Floats, of_pull: Floats) -> Floats:
        forward = combined_error(pull.rows, of_push[:, span]).T
        return forward + combined_error(push.rows, of_pull[:, columns])

    def plain(probe: Probe) -> Floats:
        # A row can cancel to nothing, and is then as noisy as the others.
        return plain_allowance(autodiff, probe, autodiff.evaluate(probe)).max(axis=0, keepdims=True)

    reverse = push.rows @ pulled[:, columns].T
    verdict = ctx.compare(
        pushed[:, span] @ pull.rows.T,
        reverse,
        bound(plain(push), plain(pull))
        # A few roundings, and at least 1e-6 (8 float32 epsilons): the modes may be separate rules.
        + max(4 * autodiff.eps, autodiff.constants_eps, 1e-6) * np.abs(reverse),
        lambda: bound(*(_rounding(ctx, autodiff, q, autodiff) for q in (push, pull))),
    )
    if not verdict.passed:
        raise ctx.failure(
            "transpose",
            f"reverse mode is not the transpose of {MODE_NAMES[push.mode]} for d "
            f"{autodiff.outputs[pull.index].name} / d {autodiff.inputs[push.index].name}",
            "for one tangent and cotangent, "
            + verdict.values(MODE_NAMES[push.mode], "reverse mode"),
        )


def require_same_under(
    ctx: Context, transform: str, native: Autodiff, other: Autodiff, probe: Probe
) -> None:
    verdict = _compare(ctx, native, probe, other.evaluate_at(probe, ctx.flat.point))
    if not verdict.passed:
        labels = ("jit", "eager") if transform == "jit" else ("a single call", "vmap")
        raise ctx.failure(
            transform,
            f"{MODE_NAMES[probe.mode]} gives another result under {transform}",
            f"worst entry: {describe(native, probe, *verdict.worst)}",
            verdict.values(*labels),
        )
