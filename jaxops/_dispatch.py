"""How an op with run-time checks is called, eagerly or under a trace."""

import builtins
import re
from collections.abc import Callable
from functools import cache, wraps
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
        first_static = 2 + operands
        static = (0, *range(first_static, function.__code__.co_argcount))
        compiled = jax.jit(run, static_argnums=static)

        @wraps(function)
        def call(*args: Any) -> Array:
            for operand in args[2:first_static]:
                if isinstance(operand, Tracer) and _can_check_now(args[1], args[2].shape):
                    return run(*args)
            try:
                result = compiled(*args)
                if _may_fail_later() and args[0].mode == "raise" and not isinstance(result, Tracer):
                    result.block_until_ready()
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                raised = re.search(rf"\n(\w+Error): ({args[0].op}: .*)", str(error))
                if raised is None:
                    raise
                raise getattr(builtins, raised[1])(raised[2]) from None
            return result

        return call

    return decorate


@cache
def _may_fail_later() -> bool:
    return jax.default_backend() != "cpu"  # on CPU a program with a callback is synchronous


_constant = jax.jit(lambda: 0)


def _can_check_now(index: Any, shape: tuple[int, ...]) -> bool:
    """Whether a program is being staged in which the index and the shape are constants.

    Under an eager `grad` or `vmap` nothing is staged, and the compiled function is much faster.
    """
    is_traced = any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(index))
    is_symbolic = any(map(jax.export.is_symbolic_dim, shape))
    return not is_traced and not is_symbolic and isinstance(_constant(), Tracer)
