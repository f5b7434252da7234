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
    signed_uniform,
    spans,
    typical,
)
from jaxops.testing._options import Options
from jaxops.testing._program import Program, Query

_TRIALS = 4


def plain_allowance(program: Program, query: Query, truth: Floats) -> Floats:
    """The rounding of a well-conditioned result. It costs no further run."""
    problem, eps = program.problem, max(program.eps, program.constants_eps)
    terms = max(problem.value.size, sum(slot.size for slot in problem.inputs))
    # Half precision gets no allowance for length: its long sums belong in float32.
    summing = 0.0 if program.eps > epsilon(FLOAT32) else (14 + 2 * math.sqrt(terms)) * program.eps
    # In float64 each row stands alone, which keeps small entries in sight beside huge ones.
    scale = largest_per_slot(truth, program.targets(query), by_row=eps < epsilon(FLOAT32))
    underflow = max(float(jnp.finfo(slot.dtype).tiny) for slot in program.inputs + program.outputs)
    return eps * np.abs(truth) + ((2 * eps + summing) * scale + underflow)


def measured_allowance(program: Program, query: Query, options: Options) -> Floats:
    """What conditioning and cancellation add to the plain allowance."""
    wobble = spread(program, query, options)
    allowance = 3 * wobble
    for span in spans(program.targets(query)):
        # Four trials can miss an entry's own noise; its neighbours' then stands in.
        allowance[:, span] += 3 * wobble[:, span].mean(axis=1, keepdims=True)
    return allowance


def spread(program: Program, query: Query, options: Options) -> Floats:
    """How much an answer moves when its inputs move by a unit or two in the last place.

    Rounding errors are drawn anew by such a move, while a fault in the rule stays what it is.
    """
    rng, answer = options.rng("spread"), program.answer(query)

    def nudged(values: Floats) -> Floats:
        return values * (1 + 1.25 * program.eps * signed_uniform(rng, values.shape))

    wobble = np.zeros_like(answer)
    for _ in range(_TRIALS):
        point = [nudged(x) for x in program.problem.point]
        moved = _ask_nearby(program, dataclasses.replace(query, rows=nudged(query.rows)), point)
        wobble = np.maximum(wobble, np.abs(moved - answer))
    return wobble


def saturation_allowance(program: Program, query: Query, eps: float) -> Floats | float:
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
    # Such a function flattens out within about log(1 / eps) of the lengths on which it varies.
    return -math.log(eps) * eps * np.repeat(slopes, widths) * nonlinear


def _ask_nearby(program: Program, query: Query, point: list[Floats]) -> Floats:
    """The answer at `point` where that is in the function's domain, elsewhere at the test point."""
    try:
        moved = program.ask(query, point)
    except Exception:  # f validates its input
        return program.answer(query)
    return np.where(np.isfinite(moved), moved, program.answer(query))
