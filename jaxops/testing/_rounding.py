"""How far a right derivative can be off, given the precision that it is computed in."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np

from jaxops.testing._layout import (
    FLOAT32,
    Floats,
    epsilon,
    largest,
    largest_per_slot,
    spans,
    typical,
)
from jaxops.testing._options import Options
from jaxops.testing._program import Program, Query

_TRIALS = 4


def plain_allowance(program: Program, query: Query, truth: Floats) -> Floats:
    """The rounding of a well-conditioned result. It costs no further run."""
    problem, targets = program.problem, program.targets(query)
    eps = max(program.eps, program.constants_eps)
    if eps > epsilon(FLOAT32):
        units = 2.0  # no allowance for length: long sums belong in float32
    else:
        terms = max(problem.value.size, sum(slot.size for slot in problem.inputs))
        units = 16 + 2 * math.sqrt(terms)
    underflow = max(float(jnp.finfo(slot.dtype).tiny) for slot in program.inputs + program.outputs)
    return eps * (np.abs(truth) + units * largest_per_slot(truth, targets)) + underflow


def measured_allowance(
    program: Program, query: Query, options: Options, *, saturation: bool = True
) -> Floats:
    """What conditioning and cancellation add to the plain allowance."""
    wobble = spread(program, query, options)
    allowance = 3 * wobble
    for span in spans(program.targets(query)):
        # Four trials can miss an entry's own noise; its neighbours' then stands in.
        allowance[:, span] += 3 * wobble[:, span].mean(axis=1, keepdims=True)
    return allowance + _saturation(program, query) if saturation else allowance


def spread(program: Program, query: Query, options: Options) -> Floats:
    """How much an answer moves when its inputs move by a unit or two in the last place.

    Rounding errors are drawn anew by such a move, while a fault in the rule stays what it is.
    """
    rng, answer = options.rng("spread"), program.answer(query)

    def nudged(values: Floats) -> Floats:
        return values * (1 + program.eps * rng.uniform(-1.5, 1.5, values.shape))

    wobble = np.zeros_like(answer)
    for _ in range(_TRIALS):
        point = [nudged(x) for x in program.problem.point]
        moved = _ask_nearby(program, dataclasses.replace(query, rows=nudged(query.rows)), point)
        wobble = np.maximum(wobble, np.abs(moved - answer))
    return wobble


def _saturation(program: Program, query: Query) -> Floats | float:
    """Rules such as 1 - tanh(x)**2 are exact only to a rounding of the function's value.

    That error does not move with the last place of x, so `spread` misses it. Entries that stay the
    same when the point moves a long way belong to a linear map and get nothing.
    """
    if query.slot is None:
        return 0.0
    problem = program.problem
    values = [largest(problem.value[span]) for span in spans(problem.outputs)]
    sizes = [typical(x) for x in problem.point]
    if query.mode == "rev":
        slopes = [values[query.slot] / size for size in sizes]
    else:
        slopes = [value / sizes[query.slot] for value in values]
    nonlinear = _ask_nearby(program, query, [x / 4 for x in problem.point]) != program.answer(query)
    widths = [slot.size for slot in program.targets(query)]
    return 16 * program.eps * np.repeat(slopes, widths) * nonlinear


def _ask_nearby(program: Program, query: Query, point: list[Floats]) -> Floats:
    """The answer at `point` where that is in the function's domain, elsewhere at the test point."""
    try:
        moved = program.ask(query, point)
    except Exception:  # f validates its input
        return program.answer(query)
    return np.where(np.isfinite(moved), moved, program.answer(query))
