"""Checks on values, such as indices, that may be known only when compiled code runs."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer

from grads._core.check import Check, has_poison, poison
from grads._core.integers import clipped, within
from grads._core.kernel import FORCED
from grads._core.points import as_positions
from grads._kernels import select
from grads._rules.guard import Guard, PoisonIf
from jaxops._checks.attributes import one_of, static_bool

MODES = ("raise", "fill", "drop", "promise_in_bounds")
_enabled = jax.make_user_context(default_value=True)  # part of jit's cache key


def runtime_checks(enabled: bool) -> AbstractContextManager[Any]:
    """A context that keeps or leaves out the run-time error branch of ops traced inside it.

    `jax.export` cannot store that branch. Without it, a bad read gives NaN and a bad write is
    skipped.

    >>> with jaxops.runtime_checks(False):
    ...     jax.jit(jaxops.index_select)(jnp.array([1.0, 2.0]), jnp.array([0, 5])).tolist()
    [1.0, nan]
    """
    return _enabled(static_bool("runtime_checks", "enabled", enabled))


def set_runtime_checks(enabled: bool) -> None:
    """`runtime_checks` for the whole program, in every thread. A `with` block overrides it.

    >>> jaxops.set_runtime_checks(True)
    """
    _enabled.set_global(static_bool("set_runtime_checks", "enabled", enabled))


def implementation(name: str) -> AbstractContextManager[Any]:
    """A context that forces one implementation of the kernels under the ops traced inside it.

    "reference" is plain jax.numpy, and "auto", the default, chooses by platform, shapes and dtype.
    Any other name is that of a tuned implementation; a call that it cannot take gets the reference.
    Put the context around the whole `jit` or `grad` call. It is part of jit's cache key.

    >>> with jaxops.implementation("reference"):
    ...     jaxops.index_select([1.0, 2.0], [1]).tolist()
    [2.0]
    """
    return FORCED(one_of("implementation", "name", name, select.names()))


class Policy(NamedTuple):
    """What an op was asked to do about bad indices."""

    op: str
    mode: str = "raise"
    wraps: bool = True
    caller: str = ""  # the user's line and `name=`, if the op runs later than Python calls it


_interned = cache(Policy)  # jit compares identical static arguments faster than equal ones


def index_policy(op: str, mode: str, wrap_negative_indices: bool = True) -> Policy:
    if wrap_negative_indices is True and mode == "raise":
        return _interned(op)
    wraps = static_bool(op, "wrap_negative_indices", wrap_negative_indices)
    return _interned(op, one_of(op, "mode", mode, MODES), wraps)


class Checks:
    """The checks of one call of an op."""

    def __init__(self, policy: Policy, holds_keys: bool = False) -> None:
        self.op, self.wraps = policy.op, policy.wraps
        self.pads = policy.mode in ("fill", "drop")
        self._policy, self._holds_keys = policy, holds_keys
        self._raises = policy.mode == "raise"
        self._failures: list[tuple[Guard, Array]] = []
        self._of_this_shard: list[tuple[Check, Array]] = []

    def strict(self) -> "Checks":
        """Checks of the same call, for what padding does not excuse."""
        return Checks(self._policy._replace(mode="raise"), self._holds_keys) if self.pads else self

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
        check = Check(low, high, error, message + self._policy.caller)
        if _is_one_of_several_shards():
            self._of_this_shard.append((replace(check, alone=True), values))
            return clipped(values, low, high), None
        return self._guarded(check, values), None

    def _guarded(self, check: Check, values: Array) -> Array:
        values, failed = (guard := Guard(check))(values)
        self._failures.append((guard, failed))
        return values

    def trusts(self, values: Any) -> bool:
        """Whether `values` need no masking once they have been through `require`."""
        return not self.pads and (not self._raises or _enabled.value or is_on_host(values))

    def positions(self, name: str, index: Any, length: int, axis: int) -> Array:
        """`index` as int32 positions from the front; one that is to be skipped is `length`."""
        low, high, problem = self._bounds(name, index, length, axis)
        index, valid = self.require(index, low, high, IndexError, problem)
        position = as_positions(index, length, self.wraps)
        return position if valid is None else jnp.where(valid, position, length)

    def lookup(self, name: str, index: Any, length: int, axis: int) -> tuple[Array, dict[str, Any]]:
        """`index` and the options of an `AtPoints` kernel that wraps and checks it as it goes."""
        low, high, problem = self._bounds(name, index, length, axis)
        options: dict[str, Any] = {"wraps": self.wraps, "in_bounds": self.trusts(index)}
        is_unchecked = self._raises and _enabled.value and not is_on_host(index)
        if is_unchecked and not _is_one_of_several_shards():
            message = f"{self.op}: {problem}{self._policy.caller}"
            return index, options | {"check": Check(low, high, IndexError, message)}
        return self.require(index, low, high, IndexError, problem)[0], options

    def is_inside(self, index: Array, length: int) -> Array:
        return within(index, -length if self.wraps else 0, length - 1)

    def _bounds(self, name: str, index: Any, length: int, axis: int) -> tuple[int, int, str]:
        if length == 0 and np.size(index) and not self.pads:
            raise IndexError(f"{self.op}: {name} must be empty, as axis {axis} has size 0")
        low = -length if self.wraps else 0
        problem = (
            f"{name} holds {{value}}, out of range [{low}, {length}) for axis {axis} of size "
            f'{length}; pass mode="fill" or "drop" if such entries are padding'
        )
        return low, length - 1, problem

    def filled(self, result: Array, valid: Array, fill_value: Array | None) -> Array:
        """`result` with the fill value, or NaN if checks are off, where it is not `valid`."""
        if self._raises:
            return result if _enabled.value else jnp.where(valid, result, poison(result.dtype))
        return result if fill_value is None else jnp.where(valid, result, fill_value)

    def finish(self, result: Array) -> Array:
        """Poison `result`, and gradients through it, after a failure that stopped nothing.

        Checks made inside `with_result_sharding` belong to its mesh and must be finished there.
        """
        while self._of_this_shard:
            check, values = self._of_this_shard.pop()
            # A shard that raises leaves the others waiting at their next collective, so it does
            # that only where the alternative is a plausible result.
            raises = self._holds_keys or not has_poison(result.dtype)
            self._guarded(replace(check, raises=raises), values)
        while self._failures:
            guard, failed = self._failures.pop()
            (result,) = PoisonIf(guard)(failed, result)
        return result


def _is_one_of_several_shards() -> bool:
    mesh = jax.sharding.get_abstract_mesh()
    return any(mesh.shape[name] > 1 for name in mesh.manual_axes)


def is_on_host(value: Any) -> bool:
    """Whether Python can read `value` now."""
    return not isinstance(value, Tracer) and getattr(value, "is_fully_addressable", True)
