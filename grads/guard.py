"""Checks inside compiled code, and what becomes of a result when a failed one cannot raise."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.interpreters import ad

from grads.counting import INT32_MAX
from grads.kernel import BatchDims, HostCall, Kernel, Target

_UNDER_VMAP = (
    ". Under vmap, cond runs both branches and while_loop runs finished rows on, so a value that "
    'they guard is checked all the same; there, pass mode="fill" or "drop", or clip the index'
)


@dataclass(frozen=True)
class Check:
    """Integers must lie in [low, high]. `message` has a place for the offending `{value}`."""

    low: int
    high: int
    error: type[Exception]
    message: str
    raises: bool = True
    alone: bool = False  # made by each shard of a `shard_map` for itself

    def describe(self, value: Any) -> str:
        return self.message.replace("{value}", str(value))

    def batched(self) -> "Check":
        return replace(self, message=self.message.removesuffix(_UNDER_VMAP) + _UNDER_VMAP)


@dataclass(frozen=True)
class Guard(Kernel):
    """Gives the values back, and whether the check failed without stopping the program."""

    check: Check

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (values,), check = args, self.check
        if target.exported:
            raise NotImplementedError(
                f"{check.message.partition(':')[0]}: jax.export cannot store a run-time check; "
                "export inside `with jaxops.runtime_checks(False):`"
            )
        if values.size == 0:
            return values, jnp.zeros_like(values, bool, ())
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
        suspect = jnp.where(within(least, check.low, check.high), most, least)
        failed = ~within(suspect, check.low, check.high)
        stops = check.raises and target.can_raise

        def report(_: Any, value: Any) -> None:
            if check.alone or not stops:
                logging.getLogger("jaxops").error(check.describe(value))
            if check.raises:
                raise check.error(check.describe(value))

        (failed,) = lax.cond(failed, HostCall(report), lambda flag, _: [flag], failed, suspect)
        # Whatever follows, a later check too, must wait for this one.
        values += failed.astype(values.dtype)
        # In a partitioned program XLA keeps the call only if the result depends on it, and it
        # ignores an index into an axis of 1.
        if stops and not (target.partitioned and check.high - check.low < 2):
            return values, jnp.zeros_like(failed)
        return clipped(values, check.low, check.high), failed  # so that poison has a place to go

    def result_types(self, *types: Any) -> Sequence[Any]:
        return jax.make_jaxpr(lambda values: (values, (values > 0).any()))(*types).out_avals

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        # One verdict for the batch, or both branches of the test would run.
        return Guard(self.check.batched())(*args), (dims[0], None)


@dataclass(frozen=True)
class PoisonIf(Kernel):
    """Takes a flag and an array. If the flag is set, the array and its derivatives are poison."""

    makes_nan: ClassVar[bool] = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        failed, x = args
        # A select would pass over all of a large array that was updated in place.
        return [lax.cond(failed, lambda x: jnp.full_like(x, poison(x.dtype)), lambda x: x, x)]

    def result_types(self, *types: Any) -> Sequence[Any]:
        return types[1:]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(args[0].any(), args[1]), dims[1:]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(args[0], ad.instantiate_zeros(tangents[1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None, *self(args[0], ad.instantiate_zeros(cotangents[0]))]


def poison(dtype: np.dtype) -> np.ndarray:
    """The least plausible value of a dtype."""
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).min or jnp.iinfo(dtype).max, dtype)
    return np.array(np.nan).astype(dtype)


def has_poison(dtype: np.dtype) -> bool:
    """Whether `poison` stands out. A bool or a short integer has no value that data lacks."""
    return jnp.issubdtype(dtype, jnp.inexact) or dtype.itemsize >= 4


def as_int32(values: Array) -> Array:
    """Integers as int32; those that do not fit saturate."""
    fits = np.can_cast(values.dtype, "int32")
    return (values if fits else clipped(values, -INT32_MAX, INT32_MAX)).astype("int32")


def within(values: Array, low: int, high: int) -> Array:
    """`low <= values <= high`, also for bounds that the values' dtype cannot hold."""
    if jax.export.is_symbolic_dim(low) or jax.export.is_symbolic_dim(high):
        return (as_int32(values) >= low) & (as_int32(values) <= high)
    if max(low, jnp.iinfo(values.dtype).min) > min(high, jnp.iinfo(values.dtype).max):
        return jnp.zeros_like(values, bool)
    return clipped(values, low, high) == values


def clipped(values: Array, low: int, high: int) -> Array:
    limits = jnp.iinfo(values.dtype)
    least, most = (min(max(bound, limits.min), limits.max) for bound in (low, high))
    return jnp.clip(values, np.array(least, values.dtype), np.array(most, values.dtype))
