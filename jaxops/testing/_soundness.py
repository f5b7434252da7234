"""Conditions without which no comparison means anything: finite, smooth, typed and resolved."""

import numpy as np

from jaxops.testing._differences import Differences, Slopes
from jaxops.testing._judge import Judge
from jaxops.testing._layout import FLOAT32, Floats, entry_name, epsilon, largest, spans, typical
from jaxops.testing._options import MODE_NAMES
from jaxops.testing._probes import ROW_NAMES
from jaxops.testing._program import Program, Query

_COARSEST_RESOLUTION = 0.05


def describe(program: Program, query: Query, row: int, column: int) -> str:
    """The name of one number in the answer to a query."""
    target = entry_name(program.targets(query), column)
    if query.slot is None:
        return target
    source = program.sources(query)[query.slot]
    if query.is_basis:
        pair = (source.entry(row), target) if query.mode == "rev" else (target, source.entry(row))
        return "d {} / d {}".format(*pair)
    word = "cotangent" if query.mode == "rev" else "tangent"
    return f"the {word} of {target}, for a {ROW_NAMES[row]} {word} of {source.name}"


def require_finite_point(judge: Judge) -> None:
    problem = judge.problem
    for slots, values in (
        (problem.inputs, np.concatenate(problem.point)),
        (problem.outputs, problem.value),
    ):
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise judge.failure(
                "non-finite",
                "non-finite value at the test point",
                f"{entry_name(slots, bad[0])} is {values[bad[0]]}",
                "Choose a point where f and its arguments are finite, or leave a non-finite "
                "argument out of argnums.",
            )


def require_finite_answer(judge: Judge, program: Program, query: Query) -> None:
    answer = program.answer(query)
    if (bad := np.argwhere(~np.isfinite(answer))).size:
        row, column = bad[0]
        raise judge.failure(
            "non-finite",
            f"non-finite derivative in {MODE_NAMES[query.mode]}, where f is finite",
            f"{describe(program, query, row, column)} is {answer[row, column]}",
            "Either the slope is infinite or overflows here, or the rule computes something like "
            "0 * inf, for instance in the unused branch of a where.",
        )


def require_types(judge: Judge, program: Program, mode: str) -> None:
    """Run `mode` once, and check the shape and dtype of all that it returns."""
    try:
        values, derivatives = program.results(mode)
    except Exception as error:
        remedy = []
        if mode != "rev" and "custom_vjp" in str(error):
            remedy = ['f has no forward mode. To check reverse mode alone, pass modes=("rev",).']
        elif mode == "rev" and "Reverse-mode differentiation does not work" in str(error):
            remedy = ['f has no reverse mode. To check forward mode alone, pass modes=("fwd",).']
        headline = f"{MODE_NAMES[mode]} raised {type(error).__name__}: {error}"
        is_type = not remedy and any(word in str(error) for word in ("shape", "dtype"))
        raise judge.failure("type" if is_type else "unsupported", headline, *remedy) from error
    word, slots = ("cotangent", program.inputs) if mode == "rev" else ("tangent", program.outputs)
    for what, arrays, expected in (("value", values, program.outputs), (word, derivatives, slots)):
        for array, slot in zip(arrays, expected, strict=True):
            if (np.shape(array), array.dtype) != (slot.shape, slot.dtype):
                raise judge.failure(
                    "type",
                    f"in {MODE_NAMES[mode]} the {what} of {slot.name} has shape {np.shape(array)} "
                    f"and dtype {array.dtype}, expected {slot.shape} and {slot.dtype}",
                )


def require_smooth(judge: Judge, program: Program, query: Query, slopes: Slopes) -> None:
    if slopes.jump.any():
        at = np.unravel_index(np.abs(slopes.jump).argmax(), slopes.jump.shape)
        raise judge.failure(
            "kink",
            "f has a kink or a jump at the test point, so it has no derivative to check",
            f"{describe(program, query, int(at[0]), int(at[1]))}: the slopes to the left and to "
            f"the right differ by {abs(slopes.jump[at]):.3g}",
            "Move the point away from ties, zeros and thresholds.",
        )
    if (bad := np.argwhere(np.isinf(slopes.error))).size:
        raise judge.failure(
            "non-finite",
            "f is non-finite, or raises, arbitrarily close to the test point",
            f"no step gives {describe(program, query, *bad[0])}",
            "Move the point away from the edge of the domain.",
        )


def require_resolved(
    judge: Judge, differences: Differences, slot: int, slopes: Slopes, claims: Floats
) -> None:
    """Refuse to pass a derivative that the differences are too coarse to contradict."""
    problem = judge.problem
    size = typical(problem.point[slot])
    noise_units = 1e4 if differences.reference.eps < epsilon(FLOAT32) else 4.0
    for output, span in zip(problem.outputs, spans(problem.outputs), strict=True):
        steepest = largest(slopes.value[:, span])
        error = largest(slopes.error[:, span])
        claimed = largest(claims[span])
        scale = max(steepest, claimed, largest(slopes.secant[:, span]))
        if error <= _COARSEST_RESOLUTION * scale + judge.slack(np.array(scale)):
            continue
        # If both sides say that f is constant to within its rounding, they agree.
        if max(steepest, claimed) * size <= noise_units * largest(differences.noise[span]):
            continue
        raise judge.failure(
            "inconclusive",
            f"inconclusive: f is too noisy here to measure d {output.name} / d "
            f"{problem.inputs[slot].name}",
            f"differences give slopes up to {steepest:.3g}, with errors up to {error:.3g}",
            "Let f compute in the dtype of its arguments, so that float64 can be used, choose a "
            "better conditioned point, or state a tolerance with rtol.",
        )
