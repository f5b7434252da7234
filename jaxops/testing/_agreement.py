"""Checks of one automatic derivative against another: precisions, modes and transforms."""

import numpy as np

from jaxops.testing._against_differences import combined_error
from jaxops.testing._judge import Judge, Verdict
from jaxops.testing._layout import FLOAT32, Floats, epsilon, spans
from jaxops.testing._options import MODE_NAMES
from jaxops.testing._probes import CONSTANT_ROW
from jaxops.testing._program import Program, Query
from jaxops.testing._rounding import measured_allowance, plain_allowance
from jaxops.testing._soundness import describe


def _compare(judge: Judge, program: Program, query: Query, other: Floats, sides: int) -> Verdict:
    """`program`'s answer against `other`; `sides` of the two are rounded as `program` rounds."""
    return judge.compare(
        program.answer(query),
        other,
        sides * plain_allowance(program, query, other),
        lambda: sides * measured_allowance(program, query, judge.options),
    )


def require_same_value(judge: Judge, program: Program, mode: str) -> None:
    query = Query(mode)
    verdict = _compare(judge, program, query, judge.problem.value[None], sides=2)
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
    verdict = _compare(judge, native, query, wide.answer(query), sides=1)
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
    relative = verdict.error.max(axis=1) / np.abs(verdict.truth).max(axis=1)
    lost = not query.is_basis and row == CONSTANT_ROW and relative[row] > 2 * np.median(relative)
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

    reverse = push.rows @ pulled[:, columns].T
    verdict = judge.compare(
        pushed[:, span] @ pull.rows.T,
        reverse,
        bound(plain_allowance(program, push, pushed), plain_allowance(program, pull, pulled))
        + max(16 * program.eps, 1e-6) * np.abs(reverse),
        lambda: bound(*(measured_allowance(program, q, judge.options) for q in (push, pull))),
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
    verdict = _compare(judge, native, query, other.ask(query, judge.problem.point), sides=2)
    if not verdict.passed:
        labels = ("jit", "eager") if transform == "jit" else ("a single call", "vmap")
        raise judge.failure(
            transform,
            f"{MODE_NAMES[query.mode]} gives another result under {transform}",
            f"worst entry: {describe(native, query, *verdict.worst)}",
            verdict.values(*labels),
        )
