"""Bitwise and logical ops."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._core.bounded_jit import bounded_jit
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_operand, as_value
from jaxops._checks.shapes import joint_shape
from jaxops._checks.signature import public_op

_BITS = _dtypes.BOOL + _dtypes.INTEGER


@public_op(dtypes=_dtypes.BOOL + _dtypes.INTEGER, trailing=("out", "name"))
def bitwise_and(x: ArrayInput, y: ArrayInput) -> Array:
    """`x & y` for integers and bools, which broadcast and promote; floats are refused.

    Examples:
        >>> jaxops.bitwise_and([12, 6], 10).tolist()
        [8, 2]
    """
    return _binary("bitwise_and", x, y)


@public_op(dtypes=_dtypes.BOOL + _dtypes.INTEGER, trailing=("out", "name"))
def bitwise_or(x: ArrayInput, y: ArrayInput) -> Array:
    """`x | y`, with the rules of `bitwise_and`.

    Examples:
        >>> jaxops.bitwise_or([12, 6], 10).tolist()
        [14, 14]
    """
    return _binary("bitwise_or", x, y)


@public_op(dtypes=_dtypes.BOOL + _dtypes.INTEGER, trailing=("out", "name"))
def bitwise_xor(x: ArrayInput, y: ArrayInput) -> Array:
    """`x ^ y`, with the rules of `bitwise_and`.

    Examples:
        >>> jaxops.bitwise_xor([12, 6], 10).tolist()
        [6, 12]
    """
    return _binary("bitwise_xor", x, y)


@public_op(dtypes=_dtypes.BOOL + _dtypes.INTEGER, trailing=("out", "name"))
def bitwise_not(x: ArrayInput) -> Array:
    """`~x` for integers and bools; floats are refused.

    Examples:
        >>> jaxops.bitwise_not([0, 5]).tolist()
        [-1, -6]
    """
    return _negate("bitwise_not", as_operand("bitwise_not", "x", x))


@public_op(dtypes=_dtypes.ALL)
def logical_and(x: ArrayInput, y: ArrayInput) -> Array:
    """Where both are true. They broadcast and may have any dtype; all but zero is true, NaN too.

    Examples:
        >>> jaxops.logical_and([np.nan, 0.0], 2).tolist()
        [True, False]
    """
    return _binary("logical_and", x, y)


@public_op(dtypes=_dtypes.ALL)
def logical_or(x: ArrayInput, y: ArrayInput) -> Array:
    """Where either is true, with the rules of `logical_and`.

    Examples:
        >>> jaxops.logical_or([3, 0], 0).tolist()
        [True, False]
    """
    return _binary("logical_or", x, y)


@public_op(dtypes=_dtypes.ALL)
def logical_xor(x: ArrayInput, y: ArrayInput) -> Array:
    """Where exactly one is true, with the rules of `logical_and`.

    Examples:
        >>> jaxops.logical_xor([3, 0], 2).tolist()
        [False, True]
    """
    return _binary("logical_xor", x, y)


@public_op(dtypes=_dtypes.ALL)
def logical_not(x: ArrayInput) -> Array:
    """Where `x` is zero.

    Examples:
        >>> jaxops.logical_not([np.nan, 0.0]).tolist()
        [False, True]
    """
    return _negate("logical_not", as_operand("logical_not", "x", x))


def _binary(op: str, x: Any, y: Any) -> Array:
    return _combine(op, _beside(op, "x", x, y), _beside(op, "y", y, x))


def _beside(op: str, name: str, value: Any, other: Any) -> Any:
    """A Python int takes the other operand's integer dtype in a bitwise op, so it must fit it."""
    if type(value) is int and op.startswith("bitwise"):
        dtype = jnp.result_type(as_operand(op, "the other operand", other))
        if dtype.kind in "iu":
            return as_value(op, name, value, dtype)
    return as_operand(op, name, value)


def _prepared(op: str, name: str, value: Array) -> Array:
    if op.startswith("bitwise"):
        return as_array(op, name, value, _BITS)
    return as_array(op, name, value).astype(bool)


@bounded_jit(0)
def _combine(op: str, x: Array, y: Array) -> Array:
    x, y = _prepared(op, "x", x), _prepared(op, "y", y)
    rank = len(joint_shape(op, x=x.shape, y=y.shape))
    dtype = jnp.result_type(x, y)
    if dtype.kind == "f" or (dtype.kind == "i" and f"u{dtype}" in (x.dtype.name, y.dtype.name)):
        raise TypeError(
            f"{op}: x is {x.dtype} and y is {y.dtype}, and no available integer dtype holds both; "
            "convert one with .astype()"
        )
    return getattr(jnp, op)(*(jax.lax.broadcast_to_rank(array, rank) for array in (x, y)))


@bounded_jit(0)
def _negate(op: str, x: Array) -> Array:
    return ~_prepared(op, "x", x)
