"""How an op with run-time checks is called, eagerly or under a trace."""

import builtins
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.extend import source_info_util
from jax.extend.core import find_top_trace

from grads._core.bounded_jit import bounded_jit
from grads._core.kernel import BatchDims, Kernel, Target
from jaxops._checks.keys import on_key_data
from jaxops._checks.runtime import Checks, Policy
from jaxops._checks.signature import with_call_name

Function = Callable[..., Array]

source_info_util.register_exclusion(f"{Path(__file__).parents[1]}{os.sep}")
with jax.core.eval_context():
    _NO_TRANSFORM = find_top_trace(())
_CONSTANT: Any = np.zeros((), bool)


def checked_jit(operands: int) -> Callable[[Function], Function]:
    """Compile `function(checks, index, *operands, *static)`; call it with a `Policy` for `checks`.

    A failed check is the built-in exception that it names wherever Python can still raise it:
    in an eager call, and while tracing if the index is not itself traced.
    """

    def decorate(function: Function) -> Function:
        first_static = 2 + operands

        def run(policy: Policy, index: Any, *args: Any) -> Array:
            def checked(holds_keys: bool, *arrays: Any) -> Array:
                checks = Checks(policy, holds_keys)
                return checks.finish(function(checks, index, *arrays, *args[operands:]))

            return on_key_data(checked, *args[:operands])

        run.__name__ = function.__name__.lstrip("_")
        static = range(first_static, function.__code__.co_argcount)
        compiled = bounded_jit(0, *static)(run)
        # Inlined into the caller's program, a kernel can tell whether it may overwrite its operand.
        inlined = bounded_jit(0, *static, inline=True)(run)

        def staged(policy: Policy, index: Any, *args: Any) -> Array:
            # No Python frame is left when compiled code fails, so the message holds the caller's.
            line = source_info_util.summarize(source_info_util.current())
            policy = policy._replace(caller=with_call_name(f" (called at {line})"))
            check_now = operands and _are_constants(index, args[0].shape)
            return (run if check_now else inlined)(policy, index, *args)

        @wraps(function)
        def call(*args: Any) -> Array:
            is_plain = find_top_trace(()) is _NO_TRANSFORM
            if not is_plain and is_staged():
                return staged(*args)
            try:
                result = compiled(*args)
                if is_plain:
                    return result.block_until_ready() if args[0].mode == "raise" else result
                value = result.to_concrete_value() if isinstance(result, Tracer) else result
                if value is None:
                    return _Wait()(result)[0]
                if isinstance(value, Array):  # a NumPy argument may come back as it is
                    value.block_until_ready()
                return result
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                raised = re.search(rf"\s(\w+Error): ({args[0].op}: .*)", str(error))
                if raised is None:
                    raise
                raise getattr(builtins, raised[1])(raised[2]) from None

        return call

    return decorate


def is_staged() -> bool:
    """Whether calls go into a program, as under `jit`. An eager `grad` or `vmap` runs them now."""
    return find_top_trace(()) is not _NO_TRANSFORM and isinstance(_Wait()(_CONSTANT)[0], Tracer)


def _are_constants(index: Any, shape: tuple[int, ...]) -> bool:
    is_traced = any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(index))
    return not is_traced and not any(map(jax.export.is_symbolic_dim, shape))


@dataclass(frozen=True)
class _Wait(Kernel):
    """`block_until_ready` for an array that an eager `vmap` has wrapped."""

    makes_nan = False

    def run_eagerly(self, *args: Array) -> Sequence[Array]:
        return jax.block_until_ready(args)

    def result_types(self, *types: Any) -> Sequence[Any]:
        return types

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return args

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(*args), dims

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), list(tangents)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return cotangents
