"""How each scan combines its elements, written once for every back end.

A step's functions take a namespace with `where`, `full_like`, `exp` (of numbers that are not
positive), `frexp`, `ldexp` (whose exponent saturates at `max_exponent`) and `is_wide`, which says
that float32 is being computed in float64. A state is a tuple of arrays.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

State = tuple[Any, ...]


class Step(NamedTuple):
    lift: Callable[..., State]  # the state of a run of one element
    combine: Callable[[Any, State, State], State]  # of two runs, the earlier first; associative
    emit: Callable[..., State]  # the results, from the states before and after the element, and it
    padding: tuple[float, ...]  # an element that may start any scan; infinities fit any dtype
    results: tuple[str, ...] = ("data",)  # "data" has the dtype of the last operand
    # Its last argument is the element's position. An "index" operand or result holds positions.
    counts: bool = False
    operands: tuple[str, ...] = ("data",)
    rounds: bool = True  # so it gains by a wider dtype


class Scan(NamedTuple):
    """A call of the scan kernel, less its operands, which all have one shape."""

    step: str
    axis: int
    reverse: bool = False
    results: int = 1  # how many of the step's results are wanted


def _as_state(xp: Any, *element: Any) -> State:
    return element


def _after(xp: Any, before: State, after: State, *element: Any) -> State:
    return after


# A sum is its rounded value and, unless that is wide, what rounding has lost (Knuth's two-sum).
def _lift_sum(xp: Any, x: Any) -> State:
    return (x,) if xp.is_wide else (x, xp.full_like(x, 0))


def _add(xp: Any, earlier: State, later: State) -> State:
    a, b = earlier[0], later[0]
    total = a + b
    if len(earlier) == 1:
        return (total,)
    taken = total - a
    return total, earlier[1] + (later[1] + ((a - (total - taken)) + (b - taken)))


def _emit_sum(xp: Any, before: State, after: State, x: Any) -> State:
    if len(after) == 1:
        return after
    total, lost = after
    return (xp.where(lost == lost, total + lost, total),)


# A product is a mantissa and an exponent, so that nothing overflows or underflows on the way.
def _scaled(xp: Any, x: Any) -> State:
    return (x, xp.full_like(x, 0)) if xp.is_wide else xp.frexp(x)


def _normalised(xp: Any, mantissa: Any, exponent: Any) -> State:
    mantissa, shift = xp.frexp(mantissa)
    return mantissa, exponent + shift


def _unscaled(xp: Any, mantissa: Any, exponent: Any) -> Any:
    value, most = xp.ldexp(mantissa, exponent), xp.max_exponent
    if xp.is_wide:
        return value
    rest = xp.where(
        exponent > most, exponent - most, xp.where(exponent < -most, exponent + most, 0)
    )
    return xp.ldexp(value, rest)


def _multiply(xp: Any, earlier: State, later: State) -> State:
    return _normalised(xp, earlier[0] * later[0], earlier[1] + later[1])


def _emit_product(xp: Any, before: State, after: State, x: Any) -> State:
    return _unscaled(xp, *after), *before


def _weighted(xp: Any, weight: State, factor: State) -> State:
    """A scaled product in which a weight of 0 passes nothing, not even an infinity."""
    return xp.where(weight[0] == 0, 0, weight[0] * factor[0]), weight[1] + factor[1]


def _plus(xp: Any, a: State, b: State) -> State:
    top = xp.where((a[0] == 0) | ((b[1] > a[1]) & (b[0] != 0)), b[1], a[1])
    return xp.ldexp(a[0], a[1] - top) + xp.ldexp(b[0], b[1] - top), top


# A product's derivatives are the recurrence h -> factor * h + term, which divides by nothing.
# The operands are x, the scaled product of the elements before it, and a tangent or a cotangent.
def _compose(xp: Any, earlier: State, later: State) -> State:
    term = _plus(xp, _weighted(xp, earlier[2:], later[:2]), later[2:])
    return *_multiply(xp, earlier[:2], later[:2]), *_normalised(xp, *term)


def _lift_tangent(xp: Any, x: Any, mantissa: Any, exponent: Any, tangent: Any) -> State:
    return *_scaled(xp, x), *_weighted(xp, _scaled(xp, tangent), (mantissa, exponent))


def _emit_tangent(xp: Any, before: State, after: State, *element: Any) -> State:
    return (_unscaled(xp, *after[2:]),)


def _lift_adjoint(xp: Any, x: Any, mantissa: Any, exponent: Any, cotangent: Any) -> State:
    factor = _scaled(xp, x)
    return *factor, *_weighted(xp, _scaled(xp, cotangent), factor)


def _emit_adjoint(xp: Any, before: State, after: State, *element: Any) -> State:
    pulled = _plus(xp, before[2:], _scaled(xp, element[3]))
    return (_unscaled(xp, *_weighted(xp, pulled, element[1:3])),)


def _keep_extreme(largest: bool, xp: Any, earlier: State, later: State) -> State:
    """Of equal values, and of NaNs, the later wins."""
    old, new = earlier[0], later[0]
    wins = (new >= old if largest else old >= new) | (new != new)
    return tuple(xp.where(wins, b, a) for a, b in zip(earlier, later, strict=True))


def _extreme(largest: bool) -> Step:
    combine, worst = partial(_keep_extreme, largest), -math.inf if largest else math.inf
    return Step(_as_state, combine, _after, (worst,), ("data", "index"), counts=True, rounds=False)


# In reverse, the sum of each run of equal indices, at the position that they name. The state is
# whether the sum is still open, and its value.
def _lift_run(xp: Any, index: Any, x: Any, position: Any) -> State:
    closes = index == position
    return xp.where(closes, 0, xp.full_like(x, 1)), xp.where(closes, 0, x)


def _join_runs(xp: Any, earlier: State, later: State) -> State:
    return earlier[0] * later[0], xp.where(later[0] == 0, later[1], earlier[1] + later[1])


def _emit_run(xp: Any, before: State, after: State, index: Any, x: Any, position: Any) -> State:
    return (xp.where(index == position, before[1] + x, 0),)


def _ratio(xp: Any, peak: Any, other: Any) -> Any:
    """The exponential of the lower peak over that of the higher."""
    return xp.exp(xp.where(peak == other, 0, xp.where(other > peak, peak - other, other - peak)))


def _add_exponentials(xp: Any, earlier: State, later: State) -> State:
    """A sum of exponentials is exp(peak) * (1 + tail)."""
    (peak, tail), (other, rest) = earlier, later
    rises = other > peak
    higher, lower = xp.where(rises, rest, tail), xp.where(rises, tail, rest)
    return xp.where(rises, other, peak), higher + (lower + 1) * _ratio(xp, peak, other)


def _add_decayed(xp: Any, earlier: State, later: State) -> State:
    """A sum whose terms fade by the distance between their peaks, which are monotonic."""
    return later[0], earlier[1] * _ratio(xp, earlier[0], later[0]) + later[1]


STEPS = {
    "sum": Step(_lift_sum, _add, _emit_sum, (0,)),
    "integer_sum": Step(_as_state, _add, _after, (0,), rounds=False),
    "product": Step(_scaled, _multiply, _emit_product, (1,), ("data",) * 3),
    "product_tangent": Step(
        _lift_tangent, _compose, _emit_tangent, (1, 1, 0, 0), operands=("data",) * 4
    ),
    "product_adjoint": Step(
        _lift_adjoint, _compose, _emit_adjoint, (1, 1, 0, 0), operands=("data",) * 4
    ),
    "max": _extreme(True),
    "min": _extreme(False),
    "run_sum": Step(
        _lift_run, _join_runs, _emit_run, (-1, 0), counts=True, operands=("index", "data")
    ),
    "exp_sum": Step(
        lambda xp, x: (x, xp.full_like(x, 0)),
        _add_exponentials,
        _after,
        (-math.inf,),
        ("data",) * 2,
    ),
    "decayed_sum": Step(
        _as_state,
        _add_decayed,
        lambda xp, before, after, *element: after[1:],
        (0, 0),
        operands=("data",) * 2,
    ),
}


def held(number: float, dtype: Any) -> Any:
    """A step's padding as a scalar of `dtype`."""
    if dtype.kind in "iu" and math.isinf(number):
        limits = np.iinfo(dtype)
        return dtype.type(limits.max if number > 0 else limits.min)
    return dtype.type(number)
