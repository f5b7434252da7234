"""How an op with run-time checks is called, eagerly or under a trace."""

import builtins
import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax import Array
from jax.core import Tracer

from jaxops._checks import Checks, Policy

Function = Callable[..., Array]


def checked_jit(operands: int) -> Callable[[Function], Function]:
    """Compile `function(checks, index, *operands, *static)`; call it with a `Policy` for `checks`.

    A failed check is the built-in exception that it names wherever Python can still raise it:
    in an eager call, and while tracing if the index is not itself traced.
    """

    def decorate(function: Function) -> Function:
        def run(policy: Policy, *args: Any) -> Array:
            checks = Checks(policy)
            return checks.finish(function(checks, *args))

        run.__name__ = function.__name__.lstrip("_")
        static = (0, *range(2 + operands, function.__code__.co_argcount))
        compiled = jax.jit(run, static_argnums=static)

        @wraps(function)
        def call(policy: Policy, index: Any, *args: Any) -> Array:
            for operand in args[:operands]:
                if isinstance(operand, Tracer) and _can_check_now(index, args[0].shape):
                    return run(policy, index, *args)
            try:
                result = compiled(policy, index, *args)
                if policy.mode == "raise" and not isinstance(result, Tracer):
                    result.block_until_ready()
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                raised = re.search(rf"\n(\w+Error): ({policy.op}: .*)", str(error))
                if raised is None:
                    raise
                raise getattr(builtins, raised[1])(raised[2]) from None
            return result

        return call

    return decorate


def _can_check_now(index: Any, shape: tuple[int, ...]) -> bool:
    is_traced = any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(index))
    return not is_traced and not any(map(jax.export.is_symbolic_dim, shape))
