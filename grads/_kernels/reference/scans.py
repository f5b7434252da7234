"""Scans as trees, whose rounding grows with the logarithm of their length."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat, power_of_two, times_real
from grads._core.precision import widen
from grads._core.scan_steps import STEPS, Scan, State, held


class _Namespace:
    """What a step computes with. It needs no float64, which some devices lack."""

    is_wide = False
    where, exp = staticmethod(jnp.where), staticmethod(jnp.exp)
    full_like = staticmethod(jnp.full_like)

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype

    @property
    def max_exponent(self) -> int:
        return -jnp.finfo(self.dtype).minexp

    def frexp(self, x: Array) -> State:
        mantissa, exponent = ScaledFloat.of(x)
        return mantissa, exponent.astype(x.real.dtype)

    def ldexp(self, x: Array, exponent: Array) -> Array:
        clipped = jnp.clip(exponent, -self.max_exponent, self.max_exponent)
        return times_real(x, power_of_two(clipped.astype("int32"), x.dtype))


def scan(call: Scan, *operands: Array) -> Sequence[Array]:
    step, axis, x = STEPS[call.step], call.axis, operands[-1]
    element = [widen(operand) for operand in operands]
    padding = [
        jnp.full_like(lax.slice_in_dim(operand, 0, 1, axis=axis), held(number, operand.dtype))
        for operand, number in zip(element, step.padding, strict=True)
    ]
    if step.counts:
        element.append(jnp.zeros_like(x, "int32") + lax.broadcasted_iota("int32", x.shape, axis))
        padding.append(jnp.zeros_like(padding[0], "int32"))
    xp = _Namespace(widen(x).dtype)
    first, states = step.lift(xp, *padding), step.lift(xp, *element)
    after = _accumulate(partial(step.combine, xp), call, first, states)

    def shifted(start: Array, field: Array) -> Array:
        joined = jnp.concatenate([field, start] if call.reverse else [start, field], axis)
        return lax.slice_in_dim(joined, call.reverse + 0, call.reverse + x.shape[axis], axis=axis)

    return step.emit(xp, tuple(map(shifted, first, after)), after, *element)[: call.results]


def _accumulate(combine: Any, call: Scan, first: State, states: State) -> State:
    if not jax.export.is_symbolic_dim(states[0].shape[call.axis]):
        return lax.associative_scan(jax.jit(combine), states, call.reverse, call.axis)
    # A tree needs to know its depth.
    start = tuple(field.squeeze(call.axis) for field in first)
    rows = tuple(jnp.moveaxis(field, call.axis, 0) for field in states)
    _, after = lax.scan(lambda *pair: (combine(*pair),) * 2, start, rows, reverse=call.reverse)
    return tuple(jnp.moveaxis(field, 0, call.axis) for field in after)
