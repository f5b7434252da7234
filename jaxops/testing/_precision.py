"""The precision that a traced function really computes in, read from its jaxpr."""

from collections.abc import Iterator, Sequence
from typing import Any

from jax.extend.core import Literal

from jaxops.testing._layout import FLOAT64, epsilon, is_inexact


def inspect_precision(jaxpr: Any) -> tuple[float, bool]:
    """The coarsest epsilon of any value that depends on an input, and whether the function is opaque.

    Constants do not count: a float32 constant is exact in float64. A callback or a foreign kernel
    is opaque, since it may round in ways that the jaxpr does not show.
    """
    coarsest, opaque = epsilon(FLOAT64), False
    for equation in _dependent_equations(jaxpr, [True] * len(_open(jaxpr).invars)):
        for result in equation.outvars:
            if is_inexact(result.aval):
                coarsest = max(coarsest, epsilon(result.aval.dtype))
                opaque |= equation.primitive.name.endswith(("callback", "ffi_call"))
    return coarsest, opaque


def _open(jaxpr: Any) -> Any:
    return getattr(jaxpr, "jaxpr", jaxpr)


def _dependent_equations(jaxpr: Any, inputs_depend: Sequence[bool]) -> Iterator[Any]:
    jaxpr = _open(jaxpr)
    dependent = {var for var, flag in zip(jaxpr.invars, inputs_depend, strict=True) if flag}
    for equation in jaxpr.eqns:
        flags = [not isinstance(var, Literal) and var in dependent for var in equation.invars]
        if not any(flags):
            continue
        # Masks and indices have no derivative, so what is built from them alone is a constant.
        dependent.update(var for var in equation.outvars if is_inexact(var.aval))
        yield equation
        for inner in _inner_jaxprs(equation):
            # A loop may carry a dependence into any operand; a plain call keeps them apart.
            is_call = equation.primitive.name == "jit"
            yield from _dependent_equations(inner, flags if is_call else [True] * len(inner.invars))


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    for parameter in equation.params.values():
        for candidate in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if hasattr(_open(candidate), "eqns"):
                yield _open(candidate)
