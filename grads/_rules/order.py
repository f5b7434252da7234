"""Positions in the stable order along an axis. Values, and so gradients, come from a gather."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero

from grads._core.kernel import BatchDims, Kernel, Target, batch_first
from grads._kernels import select
from grads._rules.indexing.points import Gather


@dataclass(frozen=True)
class _OfRows(Kernel):
    """A kernel of the table on rows along the last axis. The last argument has every row."""

    name: str
    options: tuple[Any, ...] = ()

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run(self.name, target, *self.options, *args)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, (*shared, rows) = batch_first(args, dims)
        return self(*shared, jnp.broadcast_to(rows, (size, *rows.shape[1:]))), (0,)


def _along(axis: int, kernel: Kernel, *args: Array) -> Array:
    rows = [jnp.moveaxis(lax.stop_gradient(x), axis, -1) for x in args]
    return jnp.moveaxis(kernel(*rows)[0], -1, axis)


def leading_positions(x: Array, axis: int, count: int, descending: bool) -> Array:
    """Where the first `count` elements come from when `x` is sorted."""
    return _along(axis, _OfRows("leading_positions", (count, descending)), x)


def ranked_positions(x: Array, axis: int, ranks: Array) -> Array:
    """Where the elements at `ranks`, which lie along the axis, come from when `x` is sorted."""
    return _along(axis, _OfRows("ranked_positions"), ranks, x)


def search(sequence: Array, values: Array, right: bool) -> Array:
    return _along(-1, _OfRows("search", (right,)), sequence, values)


def values_at(x: Array, axis: int, positions: Array) -> Array:
    return Gather((axis,), in_bounds=True).apply([positions], x)


@jax.custom_jvp
def interpolate(low: Array, high: Array, fraction: Array) -> Array:
    """Exact at both ends and between equal ones, whatever they hold, and with no overflow."""
    gap, rest = high - low, 1 - fraction
    from_nearer = jnp.where(fraction < 0.5, low + gap * fraction, high - gap * rest)
    between = jnp.where(jnp.isfinite(gap), from_nearer, low * rest + high * fraction)
    return jnp.where(fraction == 0, low, jnp.where(rest == 0, high, between))


@partial(interpolate.defjvp, symbolic_zeros=True)
def _interpolate_jvp(primals: Any, tangents: Any) -> Any:
    low, high, fraction = primals
    pairs = zip((1 - fraction, fraction, high - low), tangents, strict=True)
    terms = [slope * dot for slope, dot in pairs if not isinstance(dot, SymbolicZero)]
    result = interpolate(*primals)
    return result, jnp.broadcast_to(sum(terms[1:], terms[0]), result.shape)
