"""Elementwise functions of floats."""

from collections.abc import Callable

from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._rules import elementwise
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand
from jaxops._checks.signature import public_op


def _on_floats(op: str, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    def apply(x: Array) -> Array:
        x = as_array(op, "x", x)
        dtype = _dtypes.inexact_dtype(x.dtype)
        return function(x if x.dtype == dtype else x.astype(dtype))

    apply.__name__ = op
    return bounded_jit()(apply)


_sin = _on_floats("sin", elementwise.sin)
_cos = _on_floats("cos", elementwise.cos)
_rsqrt = _on_floats("rsqrt", elementwise.rsqrt)


@public_op(dtypes=_dtypes.ALL)
def sin(x: ArrayInput) -> Array:
    """The sine of `x`, within 4 ulp for every float32, however large. Integers give floats.

    Examples:
        >>> jaxops.sin([0.0, np.pi / 2]).tolist()
        [0.0, 1.0]
    """
    return _sin(as_operand("sin", "x", x))


@public_op(dtypes=_dtypes.ALL)
def cos(x: ArrayInput) -> Array:
    """The cosine of `x`, within 4 ulp for every float32, however large. Integers give floats.

    Examples:
        >>> jaxops.cos([0.0, np.pi]).tolist()
        [1.0, -1.0]
    """
    return _cos(as_operand("cos", "x", x))


@public_op(dtypes=_dtypes.ALL)
def rsqrt(x: ArrayInput) -> Array:
    """`1 / sqrt(x)`, within 4 ulp. Integers give floats.

    Examples:
        >>> jaxops.rsqrt([4, 16]).tolist()
        [0.5, 0.25]
    """
    return _rsqrt(as_operand("rsqrt", "x", x))
