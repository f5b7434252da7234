"""Checks on values, such as indices, that may be known only when compiled code runs."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import Tracer

from grads.counting import INT32_MAX
from grads.kernel import BatchDims, HostCall, Kernel, Target
from jaxops._validate import one_of, static_bool

MODES = ("raise", "fill", "drop", "promise_in_bounds")
_enabled = jax.make_user_context(default_value=True)  # part of jit's cache key


def runtime_checks(enabled: bool) -> AbstractContextManager[Any]:
    """A context that keeps or leaves out the run-time error branch of ops traced inside it.

    That branch holds a host callback, which `jax.export` refuses. Without it, a bad read gives
    NaN and a bad write is skipped.

    >>> with jaxops.runtime_checks(False):
    ...     jax.jit(jaxops.index_select)(jnp.array([1.0, 2.0]), jnp.array([0, 5])).tolist()
    [1.0, nan]
    """
    return _enabled(static_bool("runtime_checks", "enabled", enabled))


class Policy(NamedTuple):
    """What an op was asked to do about bad indices."""

    op: str
    mode: str = "raise"
    wraps: bool = True


_interned = cache(Policy)  # jit compares identical static arguments faster than equal ones


def index_policy(op: str, mode: str, wrap_negative_indices: bool = True) -> Policy:
    if wrap_negative_indices is True and mode == "raise":
        return _interned(op)
    wraps = static_bool(op, "wrap_negative_indices", wrap_negative_indices)
    return _interned(op, one_of(op, "mode", mode, MODES), wraps)


class Checks:
    """The checks of one call of an op."""

    def __init__(self, policy: Policy) -> None:
        self.op, self.wraps = policy.op, policy.wraps
        self.pads = policy.mode in ("fill", "drop")
        self._raises = policy.mode == "raise"
        self._failures: list[Array] = []

    def require(
        self, values: Any, low: int, high: int, error: type[Exception], problem: str
    ) -> tuple[Array, Array | None]:
        """Hold integers to [low, high]; `problem` describes the offending `{value}`.

        Returns the values, which the result must be computed from or the check is optimised away,
        and which of them are valid, or None if they can be trusted.
        """
        if not self._raises and not self.pads:
            return jnp.asarray(values), None
        message = f"{self.op}: {problem}"
        if self._raises and is_on_host(values):
            host = np.asarray(values)
            if host.size and (host.min() < low or host.max() > high):
                raise error(message.format(value=host.max() if host.max() > high else host.min()))
            return jnp.asarray(values), None
        values = jnp.asarray(values)
        if self.pads or not _enabled.value:
            return values, within(values, low, high)
        # A shard that raised alone would leave the others waiting at their next collective.
        mesh = jax.sharding.get_abstract_mesh()
        alone = any(mesh.shape[name] > 1 for name in mesh.manual_axes)
        failed, unheard = _Guard(low, high, _Report(None if alone else error, message))(values)
        # XLA ignores an index on an axis of 1, so there the result must lean on the check too.
        if alone or high - low < 2:
            self._failures.append(unheard)
        if alone:
            return _clip(values, low, high), None
        return values + failed.astype(values.dtype), None

    def trusts(self, values: Any) -> bool:
        """Whether `values` need no masking once they have been through `require`."""
        return not self.pads and (not self._raises or _enabled.value or is_on_host(values))

    def positions(self, name: str, index: Any, length: int, axis: int) -> Array:
        """`index` as int32 positions from the front; one that is to be skipped is `length`."""
        low = -length if self.wraps else 0
        problem = (
            f"{name} holds {{value}}, out of range [{low}, {length}) for axis {axis} of size "
            f'{length}; pass mode="fill" or "drop" if such entries are padding'
        )
        if length == 0 and np.size(index) and not self.pads:
            raise IndexError(f"{self.op}: {name} must be empty, as axis {axis} has size 0")
        index, valid = self.require(index, low, length - 1, IndexError, problem)
        position = as_int32(index)
        if self.wraps and jnp.issubdtype(index.dtype, jnp.signedinteger):
            position = jnp.where(position < 0, position + length, position)
        return position if valid is None else jnp.where(valid, position, length)

    def filled(self, result: Array, valid: Array, fill_value: Array | None) -> Array:
        """`result` with the fill value, or NaN if checks are off, where it is not `valid`."""
        if self._raises:
            return result if _enabled.value else jnp.where(valid, result, poison(result.dtype))
        return result if fill_value is None else jnp.where(valid, result, fill_value)

    def finish(self, result: Array) -> Array:
        """Ruin `result`, and gradients through it, after a failure that was not raised.

        Checks made inside `with_result_sharding` belong to its mesh and must be finished there.
        """
        while self._failures:
            failed, ruin = self._failures.pop(), poison(result.dtype)
            if jnp.issubdtype(result.dtype, jnp.inexact):
                result = _ruined(result, jnp.where(failed != 0, ruin, 1))
            else:
                result = jnp.where(failed != 0, ruin, result)
        return result


@jax.custom_jvp
def _ruined(result: Array, factor: Array) -> Array:
    return jnp.where(factor == 1, result, factor)


_ruined.defjvps(lambda tangent, _, result, factor: tangent * factor, None)


def poison(dtype: np.dtype) -> Array:
    """The least plausible value of a dtype."""
    if jnp.issubdtype(dtype, jnp.integer):
        return jnp.array(jnp.iinfo(dtype).min or jnp.iinfo(dtype).max, dtype)
    return jnp.array(jnp.nan, dtype)


def is_on_host(value: Any) -> bool:
    """Whether Python can read `value` now."""
    return not isinstance(value, Tracer) and getattr(value, "is_fully_addressable", True)


def as_int32(values: Array) -> Array:
    """Integers as int32; those that do not fit saturate."""
    fits = np.can_cast(values.dtype, "int32")
    return (values if fits else _clip(values, -INT32_MAX, INT32_MAX)).astype("int32")


def within(values: Array, low: int, high: int) -> Array:
    """`low <= values <= high`, also for bounds that the values' dtype cannot hold."""
    if jax.export.is_symbolic_dim(low) or jax.export.is_symbolic_dim(high):
        return (as_int32(values) >= low) & (as_int32(values) <= high)
    if max(low, jnp.iinfo(values.dtype).min) > min(high, jnp.iinfo(values.dtype).max):
        return jnp.zeros_like(values, bool)
    return _clip(values, low, high) == values


def _clip(values: Array, low: int, high: int) -> Array:
    limits = jnp.iinfo(values.dtype)
    least, most = (min(max(bound, limits.min), limits.max) for bound in (low, high))
    return jnp.clip(values, np.array(least, values.dtype), np.array(most, values.dtype))


@dataclass(frozen=True)
class _Report:
    error: type[Exception] | None  # None logs instead
    message: str

    def __call__(self, failed: Any, value: Any) -> None:
        if self.error:
            raise self.error(self.message.format(value=value))
        logging.getLogger("jaxops").error(self.message.format(value=value))


@dataclass(frozen=True)
class _Guard(Kernel):
    """Reports a value outside [low, high]. Gives whether there is one, then whether there is one
    that may have stopped nothing: the report is only logged, or XLA is free to drop it."""

    low: int
    high: int
    report: _Report

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (values,) = args
        if values.size == 0:
            return [jnp.zeros_like(values, "int32", ())] * 2
        if target.tuned:  # a variadic reduce makes one vectorised pass
            limits = jnp.iinfo(values.dtype)
            least, most = lax.reduce(
                (values, values),
                (np.array(limits.max, values.dtype), np.array(limits.min, values.dtype)),
                lambda a, b: (lax.min(a[0], b[0]), lax.max(a[1], b[1])),
                range(values.ndim),
            )
        else:
            least, most = values.min(), values.max()
        suspect = jnp.where(within(least, self.low, self.high), most, least)
        failed = ~within(suspect, self.low, self.high)
        report = HostCall(self.report)
        (flag,) = lax.cond(failed, report, lambda flag, _: [flag], failed.astype("int32"), suspect)
        certain = self.report.error is not None and not target.partitioned
        return flag, jnp.zeros_like(flag) if certain else flag

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(*args), (None, None)  # one verdict for the batch, or both branches would run
