"""Records of the reductions and the elementwise ops."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxops
from jaxops import _dtypes
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X = np.ones((2, 3), "float32")
_BITS = np.ones((2, 3), "int32")
_NOT_AN_ARRAY = ErrorCase(Call("abc"), TypeError, "x must be an array")
_BAD_AXES = (
    ErrorCase(Call(_X, 2), ValueError, "axis 2"),
    ErrorCase(Call(_X, [1, -1]), ValueError, "each axis once"),
    ErrorCase(Call(_X, 0.5), TypeError, "axis must be an integer"),
)


def _same_name(name: str, title: str, operands: Any, *args: Any, by_jnp: Any = None) -> Workload:
    """A workload for an op that every library calls `name`."""
    return Workload(
        title,
        (2048, 1024),
        operands,
        lambda *xs: getattr(jaxops, name)(*xs, *args),
        by_jnp or (lambda *xs: getattr(jnp, name)(*xs, *args)),
        # torch.max over an axis gives indices too, and sends a tie's gradient to one entry.
        lambda torch, *xs: getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))(
            *xs, *args
        ),
        lambda paddle, *xs: getattr(paddle, name)(*xs, *args),
    )


def _matrix(draw: Draw, *shape: int) -> tuple[np.ndarray]:
    return (draw.values(*shape),)


def _reduction_samples(draw: Draw) -> Iterator[Call]:
    yield Call(draw.distinct(*draw.shape(2)), draw.axis(2), keepdim=draw.choice(True, False))
    yield Call(draw.distinct(*draw.shape(3)), draw.choice(None, [0, 2], [-1, 1], []))


def _numpy_axis(axis: Any) -> Any:
    return (tuple(axis) or None) if isinstance(axis, list) else axis


def _extreme(name: str, axis: int) -> Op:
    return Op(
        getattr(jaxops, name),
        _reduction_samples,
        lambda x, axis=None, keepdim=False: getattr(np, name)(
            x, _numpy_axis(axis), keepdims=keepdim
        ),
        large_samples=lambda draw: [Call(draw.values(3, 5000), 1)],
        errors=(*_BAD_AXES, ErrorCase(Call(_X[:0], 0), ValueError, "empty")),
        workloads=(_same_name(name, ("columns", "rows")[axis] + " of {}×{}", _matrix, axis),),
    )


def _spread(name: str, axis: int) -> Op:
    def samples(draw: Draw) -> Iterator[Call]:
        for call in _reduction_samples(draw):
            yield Call(*call.args, unbiased=draw.choice(True, False), **call.kwargs)

    def reference(x: Any, axis: Any = None, unbiased: bool = True, keepdim: bool = False) -> Any:
        return getattr(np, name)(x, _numpy_axis(axis), ddof=int(unbiased), keepdims=keepdim)

    def by_jnp(x: Any) -> Any:
        return getattr(jnp, name)(x, axis, ddof=1)

    title = ("columns", "rows")[axis] + " of {}×{}"
    return Op(
        getattr(jaxops, name),
        samples,
        reference,
        large_samples=lambda draw: [Call(draw.values(50, 100), 1)],
        errors=(*_BAD_AXES, ErrorCase(Call(_X, correction="1"), TypeError, "correction must be")),
        workloads=(_same_name(name, title, _matrix, axis, by_jnp=by_jnp),),
        result_dtype=lambda dtype: jnp.finfo(_dtypes.inexact_dtype(dtype)).dtype,
        tolerance=4,
    )


def _positive(draw: Draw, *shape: int) -> tuple[np.ndarray]:
    values = draw.values(*shape)
    shifted = abs(values) + 1 + (0.5j * values.imag if draw.dtype.kind == "c" else 0)
    return (np.asarray(shifted).astype(draw.dtype),)


def _function(name: str, reference: Any, operands: Any, by_jnp: Any = None) -> Op:
    return Op(
        getattr(jaxops, name),
        lambda draw: [Call(*operands(draw, *draw.shape(draw.size(0, 3))))],
        lambda x: reference(x * 1.0 if x.dtype.kind in "fc" else x.astype("float64")),
        large_samples=lambda draw: [Call(*operands(draw, 1000))],
        errors=(_NOT_AN_ARRAY,),
        workloads=(_same_name(name, "{}×{}", operands, by_jnp=by_jnp),),
        result_dtype=_dtypes.inexact_dtype,
        tolerance=4,
    )


def _logic(name: str) -> Op:
    bitwise, arity = name.startswith("bitwise"), 1 if name.endswith("not") else 2

    def samples(draw: Draw) -> Iterator[Call]:
        shape = draw.shape(2)
        shapes = [shape, draw.choice(shape, shape[1:], (shape[0], 1))][:arity]
        yield Call(*(draw.values(*one) * draw.mask(*one).astype(draw.dtype) for one in shapes))

    def operands(draw: Draw, *shape: int) -> list[np.ndarray]:
        masks = [draw.mask(*shape) for _ in range(arity)]
        return [mask * np.int16(0x5A5A) for mask in masks] if bitwise else masks

    errors = [ErrorCase(Call("abc", *[_BITS] * (arity - 1)), TypeError, "x must be an array")]
    if bitwise:
        errors.append(ErrorCase(Call(*[_X] * arity), TypeError, "x has dtype float32"))
    if arity == 2:
        errors.append(ErrorCase(Call(_BITS, _BITS.T), ValueError, "do not broadcast"))
    return Op(
        getattr(jaxops, name),
        samples,
        getattr(np, name),
        errors=tuple(errors),
        workloads=(_same_name(name, "{}×{} " + ("int16" if bitwise else "bool"), operands),),
        result_dtype=lambda dtype: dtype if bitwise else bool,
        differentiable=False,
    )


OPS = (
    _extreme("max", 1),
    _extreme("min", 1),
    _extreme("amax", 0),
    _extreme("amin", 0),
    _spread("std", 1),
    _spread("var", 0),
    _function("sin", np.sin, _matrix),
    _function("cos", np.cos, _matrix),
    _function("rsqrt", lambda x: 1 / np.sqrt(x), _positive, lax.rsqrt),
    *(
        _logic(f"{family}_{kind}")
        for family in ("bitwise", "logical")
        for kind in ("and", "or", "xor", "not")
    ),
)
