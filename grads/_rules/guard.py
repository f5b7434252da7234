"""Checks inside compiled code, and what becomes of a result when a failed one cannot raise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.check import Check, poison
from grads._core.integers import clipped
from grads._core.kernel import BatchDims, Kernel, Target
from grads._kernels import select


@dataclass(frozen=True)
class Guard(Kernel):
    """Gives the values back, and whether the check failed without stopping the program."""

    in_situ = True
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
        failed = select.run("report", target, check, values, target.partitioned, target.can_raise)
        # Whatever follows, a later check too, must wait for this one.
        values += failed.astype(values.dtype)
        if self.is_certain(target):
            return values, jnp.zeros_like(failed)
        return clipped(values, check.low, check.high), failed  # so that poison has a place to go

    def is_certain(self, target: Target) -> bool:
        """Whether a failure stops the program.

        In a partitioned program XLA keeps the call only if the result depends on it, and it
        ignores an index into an axis of 1.
        """
        may_be_dropped = target.partitioned and self.check.high - self.check.low < 2
        return self.check.raises and target.can_raise and not may_be_dropped

    def result_types(self, *types: Any) -> Sequence[Any]:
        return jax.make_jaxpr(lambda values: (values, (values > 0).any()))(*types).out_avals

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        # One verdict for the batch, or both branches of the test would run.
        return Guard(self.check.batched())(*args), (dims[0], None)


@dataclass(frozen=True)
class PoisonIf(Kernel):
    """Takes a flag and an array. If the flag is set, the array and its derivatives are poison."""

    makes_nan = False
    in_situ = True
    guard: Guard  # which gave the flag

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        failed, x = args
        if self.guard.is_certain(target):
            return [x]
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
