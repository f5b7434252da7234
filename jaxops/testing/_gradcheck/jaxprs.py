"""Reading from a jaxpr the precision that it computes in, and running it in float64 instead.

The latter gives accurate differences of a function that casts to float32 inside or refuses float64.
Constants keep the rounding that they were traced with.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from .coordinates import FLOAT32, FLOAT64, epsilon, is_inexact, widen

_DTYPE_PARAMETERS = ("dtype", "new_dtype", "preferred_element_type")
# The derivatives are already spelled out in the trace, so only the body of these is needed.
_CUSTOM_RULES = ("custom_jvp_call", "custom_vjp_call")
_FOREIGN_CODE = ("callback", "ffi_call", "pallas_call")
_BOUND_TO_THEIR_DTYPE = (*_FOREIGN_CODE, "bitcast_convert_type", "nextafter")
_PERIODIC = ("sin", "cos", "exp")  # the last along the imaginary axis


def _calls_foreign_code(equation: Any) -> bool:
    return bool(equation.primitive.name.endswith(_FOREIGN_CODE))


def _unwrapped(jaxpr: Any) -> Any:
    """A jaxpr without the wrapper that holds its constants."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def _is_jaxpr(parameter: Any) -> bool:
    return hasattr(_unwrapped(parameter), "eqns")


def evaluate_in_float64(jaxpr: Any, arguments: Sequence[Any], detuned: bool) -> list[Any]:
    """Evaluate `jaxpr` on widened arguments. Call it under jit, with x64 enabled.

    If `detuned`, each angle that was traced in float32 is moved by one of its roundings.
    """
    body = _unwrapped(jaxpr)
    values = dict(zip(body.constvars, getattr(jaxpr, "consts", ()), strict=True))
    values.update(zip(body.invars, arguments, strict=True))

    def read(var: Any) -> Any:
        aval = var.aval
        value = np.array(var.val, aval.dtype) if isinstance(var, Literal) else values[var]
        if not is_inexact(aval):
            return value
        wide = _wide_dtype(aval)
        return value if value.dtype == wide else jnp.asarray(value).astype(wide)

    for equation in body.eqns:
        results = _apply(equation, [read(var) for var in equation.invars], detuned)
        values.update(zip(equation.outvars, results, strict=True))
    return [read(var) for var in body.outvars]


def _apply(equation: Any, operands: list[Any], detuned: bool) -> list[Any]:
    primitive, parameters = equation.primitive, equation.params
    if primitive.name in _CUSTOM_RULES:
        return evaluate_in_float64(parameters["call_jaxpr"], operands, detuned)
    if primitive.name == "reduce_precision":
        return operands
    if detuned and primitive.name in _PERIODIC:
        operands = [_detuned(operands[0], epsilon(equation.invars[0].aval.dtype))]
    if primitive.name.endswith(_BOUND_TO_THEIR_DTYPE):
        operands = [
            x.astype(var.aval.dtype) if is_inexact(x) else x
            for x, var in zip(operands, equation.invars, strict=True)
        ]
    else:
        parameters = {k: _wide_parameter(k, v, detuned) for k, v in parameters.items()}
    results = primitive.bind(*operands, **parameters)
    return list(results) if primitive.multiple_results else [results]


def _detuned(angle: Any, eps: float) -> Any:
    if eps != epsilon(FLOAT32):
        return angle
    # Up or down erratically, since a common factor cancels in differences of positions.
    return angle * (1 + eps * jnp.sign(jnp.sin(997 * abs(angle)))).astype(angle.dtype)


def _wide_parameter(name: str, value: Any, detuned: bool) -> Any:
    if name in _DTYPE_PARAMETERS and value is not None and jnp.issubdtype(value, jnp.inexact):
        return widen(np.dtype(value), FLOAT64)
    if _is_jaxpr(value):
        types = [
            jax.ShapeDtypeStruct(v.aval.shape, _wide_dtype(v.aval))
            for v in _unwrapped(value).invars
        ]
        traced = jax.make_jaxpr(lambda *xs: evaluate_in_float64(value, xs, detuned))(*types)
        return traced if isinstance(traced, type(value)) else traced.jaxpr
    if isinstance(value, tuple) and any(_is_jaxpr(item) for item in value):
        # The branches of a cond, or the named parts of a linear solve.
        return _like(value, (_wide_parameter("", item, detuned) for item in value))
    return value


def _like(model: tuple[Any, ...], items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(items) if type(model) is tuple else type(model)(*items)


def _wide_dtype(aval: Any) -> Any:
    return widen(np.dtype(aval.dtype), FLOAT64) if is_inexact(aval) else aval.dtype


def coarsest_epsilon(jaxpr: Any) -> float:
    """Of any value that depends on an input. A float32 constant is exact in float64."""
    return max((epsilon(x.dtype) for x in _dependent_values(jaxpr)), default=epsilon(FLOAT64))


def is_opaque(jaxpr: Any) -> bool:
    """Whether a callback or a foreign kernel may round in ways that the jaxpr does not show."""
    return any(
        _calls_foreign_code(equation) and any(is_inexact(var.aval) for var in equation.outvars)
        for equation in _dependent_equations(jaxpr)
    )


def holds(jaxpr: Any, primitive: str) -> bool:
    """Whether this primitive is applied to a value that depends on an input."""
    return any(equation.primitive.name == primitive for equation in _dependent_equations(jaxpr))


def without_stop_gradient(parameter: Any) -> Any:
    """A jaxpr, or any parameter of an equation, with a copy in place of each `stop_gradient`."""
    if isinstance(parameter, tuple) and any(map(_is_jaxpr, parameter)):
        return _like(parameter, map(without_stop_gradient, parameter))
    if not _is_jaxpr(parameter):
        return parameter
    if (body := _unwrapped(parameter)) is not parameter:
        return parameter.replace(jaxpr=without_stop_gradient(body))
    return body.replace(
        eqns=[
            equation.replace(primitive=jax.lax.copy_p)
            if equation.primitive.name == "stop_gradient"
            else equation.replace(
                params={k: without_stop_gradient(v) for k, v in equation.params.items()}
            )
            for equation in body.eqns
        ]
    )


def largest_array(jaxpr: Any) -> int:
    """The number of elements in the largest value that depends on an input."""
    return max((x.size for x in _dependent_values(jaxpr)), default=0)


def _dependent_values(jaxpr: Any) -> Iterator[Any]:
    results = (var.aval for equation in _dependent_equations(jaxpr) for var in equation.outvars)
    return filter(is_inexact, results)


def _dependent_equations(jaxpr: Any, inputs_depend: Sequence[bool] = ()) -> Iterator[Any]:
    inputs = _unwrapped(jaxpr).invars
    dependent = {var for i, var in enumerate(inputs) if not inputs_depend or inputs_depend[i]}
    for equation in _unwrapped(jaxpr).eqns:
        flags = [not isinstance(var, Literal) and var in dependent for var in equation.invars]
        if not any(flags):
            continue
        # Masks and indices have no derivative, so what is built from them alone is a constant.
        dependent.update(var for var in equation.outvars if is_inexact(var.aval))
        yield equation
        for parameter in equation.params.values():
            for inner in filter(
                _is_jaxpr, parameter if isinstance(parameter, tuple) else [parameter]
            ):
                # A loop may carry a dependence into any operand; a plain call keeps them apart.
                yield from _dependent_equations(
                    inner, flags if equation.primitive.name == "jit" else ()
                )
