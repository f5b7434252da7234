"""The precisions in which a function can be run, and the one that it really computes in."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from jaxops.testing._layout import FLOAT64, epsilon, is_inexact
from jaxops.testing._rewrite import calls_foreign_code, is_jaxpr, opened


@dataclasses.dataclass(frozen=True)
class Precision:
    given: np.dtype | None = None  # f is given arguments at least this wide
    rewritten: bool = False  # and what it then traces to is run in float64

    @property
    def floor(self) -> np.dtype | None:
        """The narrowest dtype of the arrays that go in and come out."""
        return FLOAT64 if self.rewritten else self.given


NATIVE = Precision()


def coarsest_epsilon(jaxpr: Any) -> float:
    """Of any value that depends on an input. A float32 constant is exact in float64."""
    return max((epsilon(x.dtype) for x in _dependent_values(jaxpr)), default=epsilon(FLOAT64))


def is_opaque(jaxpr: Any) -> bool:
    """Whether a callback or a foreign kernel may round in ways that the jaxpr does not show."""
    return any(
        calls_foreign_code(equation) and any(is_inexact(var.aval) for var in equation.outvars)
        for equation in _dependent_equations(jaxpr)
    )


def largest_array(jaxpr: Any) -> int:
    """The number of elements in the largest value that depends on an input."""
    return max((x.size for x in _dependent_values(jaxpr)), default=0)


def _dependent_values(jaxpr: Any) -> Iterator[Any]:
    results = (var.aval for equation in _dependent_equations(jaxpr) for var in equation.outvars)
    return filter(is_inexact, results)


def _dependent_equations(jaxpr: Any, inputs_depend: Sequence[bool] = ()) -> Iterator[Any]:
    inputs = opened(jaxpr).invars
    dependent = {var for i, var in enumerate(inputs) if not inputs_depend or inputs_depend[i]}
    for equation in opened(jaxpr).eqns:
        flags = [not isinstance(var, Literal) and var in dependent for var in equation.invars]
        if not any(flags):
            continue
        # Masks and indices have no derivative, so what is built from them alone is a constant.
        dependent.update(var for var in equation.outvars if is_inexact(var.aval))
        yield equation
        for parameter in equation.params.values():
            for inner in filter(
                is_jaxpr, parameter if isinstance(parameter, tuple) else [parameter]
            ):
                # A loop may carry a dependence into any operand; a plain call keeps them apart.
                yield from _dependent_equations(
                    inner, flags if equation.primitive.name == "jit" else ()
                )
