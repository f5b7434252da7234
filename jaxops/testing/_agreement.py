"""Checks of one automatic derivative against another: precisions, modes and transforms."""

import numpy as np

from jaxops.testing._against_differences import combined_error
from jaxops.testing._judge import Judge, Verdict
from jaxops.testing._layout import FLOAT32, Floats, epsilon, spans
from jaxops.testing._options import MODE_NAMES
from jaxops.testing._probes import CONSTANT_ROW
from jaxops.testing._program import Program, Query
from jaxops.testing._rounding import measured_allowance, plain_allowance, saturation_allowance
from jaxops.testing._soundness import describe

# Approximations of special functions lose this much in float32 with no fault in the rule.
_APPROXIMATION = 1e-4


def _rounding(judge: Judge, program: Program, query: Query, accurate: Program) -> Floats:
    saturation = saturation_allowance(accurate, query, program.eps)
    return measured_allowance(program, query, judge.options) + saturation


def _compare(
    judge: Judge, program: Program, query: Query, other: Floats, wide: Program | None = None
) -> Verdict:
    """`program`'s answer against `other`, which is rounded likewise unless it is `wide`'s."""
    sides = 1 if wide else 2

    def measured() -> Floats:
        return sides * _rounding(judge, program, query, wide or program)

    plain = sides * plain_allowance(program, query, other)
    if wide:
        plain += _APPROXIMATION * np.abs(other)
    return judge.compare(program.answer(query), other, plain, measured)


def require_same_value(judge: Judge, program: Program, mode: str) -> None:
    query = Query(mode)
    verdict = _compare(judge, program, query, judge.problem.value[None])
    if not verdict.passed:
        raise judge.failure(
            "value",
            f"the value of f changes under {MODE_NAMES[mode]}{' and jit' if program.jit else ''}",
            f"worst entry: {describe(program, query, *verdict.worst)}",
            verdict.values(MODE_NAMES[mode], "a plain call"),
        )


def require_same_as_wide(judge: Judge, native: Program, wide: Program, query: Query) -> None:
    """The derivative in the user's dtypes against the wider one that differences have verified."""
    assert query.slot is not None
    verdict = _compare(judge, native, query, wide.answer(query), wide)
    source = native.sources(query)[query.slot]
    judge.record(verdict, native.targets(query), query.mode, source.name, f"the {wide.floor} rule")
    if verdict.passed:
        return
    row, column = verdict.worst
    dtype = max((slot.dtype for slot in native.inputs + native.outputs), key=epsilon)
    details = [
        f"worst entry: {describe(native, query, row, column)}",
        verdict.values(str(dtype), str(wide.floor)),
    ]
    # Entries that are right alone but wrong in a long sum of one sign were added up too coarsely.
    errors, sizes = verdict.error.max(axis=1), np.abs(verdict.truth).max(axis=1)
    others = np.arange(len(errors)) != CONSTANT_ROW
    stands_out = errors[row] / sizes[row] > 2 * errors[others].sum() / sizes[others].sum()
    lost = not query.is_basis and row == CONSTANT_ROW and stands_out
    if lost:
        wider = "float32" if native.eps > epsilon(FLOAT32) else "float64"
        details.append(f"likely cause: lost accumulation; add up in {wider} and round once")
    judge.illustrate(verdict, query.mode, "results", f"seeds on {source.name}")
    raise judge.failure(
        "precision",
        f"{MODE_NAMES[query.mode]} is right in {wide.floor} but wrong in {dtype}",
        *details,
        cause="lost accumulation" if lost else None,
    )


def require_transposes(judge: Judge, program: Program, push: Query, pull: Query) -> None:
    """u · (J v) = (Jᵀ u) · v. No differences are involved, so this holds to rounding."""
    assert push.slot is not None
    assert pull.slot is not None
    columns, span = spans(program.inputs)[push.slot], spans(program.outputs)[pull.slot]
    pushed, pulled = program.answer(push), program.answer(pull)

    def bound(of_push: Floats, of_pull: Floats) -> Floats:
        forward = combined_error(pull.rows, of_push[:, span]).T
        return forward + combined_error(push.rows, of_pull[:, columns])

    def plain(query: Query) -> Floats:
        # A row can cancel to nothing, and is then as noisy as the others.
        return plain_allowance(program, query, program.answer(query)).max(axis=0, keepdims=True)

    reverse = push.rows @ pulled[:, columns].T
    verdict = judge.compare(
        pushed[:, span] @ pull.rows.T,
        reverse,
        bound(plain(push), plain(pull))
        + max(4 * program.eps, program.constants_eps, 1e-6) * np.abs(reverse),
        lambda: bound(*(_rounding(judge, program, q, program) for q in (push, pull))),
    )
    if not verdict.passed:
        raise judge.failure(
            "transpose",
            f"reverse mode is not the transpose of {MODE_NAMES[push.mode]} for d "
            f"{program.outputs[pull.slot].name} / d {program.inputs[push.slot].name}",
            "for one tangent and cotangent, "
            + verdict.values(MODE_NAMES[push.mode], "reverse mode"),
        )


def require_same_under(
    judge: Judge, transform: str, native: Program, other: Program, query: Query
) -> None:
    verdict = _compare(judge, native, query, other.ask(query, judge.problem.point))
    if not verdict.passed:
        labels = ("jit", "eager") if transform == "jit" else ("a single call", "vmap")
        raise judge.failure(
            transform,
            f"{MODE_NAMES[query.mode]} gives another result under {transform}",
            f"worst entry: {describe(native, query, *verdict.worst)}",
            verdict.values(*labels),
        )
