"""Records of the scans, logsumexp and prod."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxops
from jaxops import _dtypes
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

Values = Callable[..., np.ndarray]

_X = np.ones((2, 3), "float32")
_BAD_AXIS = (
    ErrorCase(Call(_X, 2), ValueError, " 2 is out of range"),
    ErrorCase(Call(_X, 0.5), TypeError, "must be an integer"),
)
_BAD_AXES = (*_BAD_AXIS, ErrorCase(Call(_X, [1, -1]), ValueError, "each axis once"))
_BAD_CASTS = (
    ErrorCase(Call(_X, dtype="real"), TypeError, "dtype must be one of"),
    ErrorCase(Call(_X * 1j, dtype="float32"), TypeError, "x is complex"),
)


def _factors(draw: Draw, *shape: int) -> np.ndarray:
    """Numbers whose products stay in range, where every library is right."""
    if draw.dtype.kind in "biu":
        twos = draw.rng.random(shape) < min(8 / np.prod(shape), 0.5)
        signs = 1 - 2 * draw.mask(*shape) * (draw.dtype.kind == "i")
        return (
            draw.values(*shape) if draw.dtype == bool else ((1 + twos) * signs).astype(draw.dtype)
        )
    logs = draw.values(*shape) / (2 * max(shape) ** 0.5)
    return (np.exp(logs) * (1 - 2 * draw.mask(*shape))).astype(draw.dtype)


def _scan_samples(values: Values) -> Callable[[Draw], Iterator[Call]]:
    def samples(draw: Draw) -> Iterator[Call]:
        yield Call(values(draw, *draw.shape(3)), draw.axis(3))
        yield Call(values(draw, *draw.shape(2)), draw.choice(None, 0, -1))

    return samples


def _reduction_samples(values: Values) -> Callable[[Draw], Iterator[Call]]:
    def samples(draw: Draw) -> Iterator[Call]:
        yield Call(values(draw, *draw.shape(2)), draw.axis(2), keepdim=draw.choice(True, False))
        yield Call(values(draw, 2, *draw.shape(2)), draw.choice(None, [0, 2], [-1, 1], []))

    return samples


def _large_samples(values: Values) -> Callable[[Draw], list[Call]]:
    return lambda draw: [Call(values(draw, 35, 37), 1), Call(values(draw, 2, 18, 21), 1)]


def _workloads(
    name: str, by_jnp: Any, values: Values, sizes: tuple[int, int] = (2048, 1024)
) -> tuple[Workload, ...]:
    def workload(title: str, sizes: tuple[int, ...], axis: int) -> Workload:
        def of(library: Any, x: Any) -> Any:
            result = getattr(library, name)(x, axis)
            return result[0] if name in ("cummax", "cummin") else result

        return Workload(
            title,
            sizes,
            lambda draw, *shape: (values(draw, *shape),),
            lambda x: of(jaxops, x),
            lambda x: by_jnp(x, axis),
            of,
            of,
        )

    rows = workload("rows of {}×{}", sizes, 1), workload("columns of {}×{}", sizes, 0)
    return (*rows, workload("one row of {}", (2**21,), 0)) if name == "cumsum" else rows


def _cast(x: np.ndarray, dtype: Any) -> np.ndarray:
    """To the values of `dtype`, in the precision that a reference computes in."""
    if dtype is None:
        return x
    cast = x.astype(dtype)
    return cast.astype(np.result_type(cast, float)) if cast.dtype.kind in "fc" else cast


def _accumulated(function: np.ufunc, x: np.ndarray, axis: int | None) -> np.ndarray:
    """In extended precision, since NumPy's running sums drift further than ours."""
    wide = x.astype(np.promote_types(x.dtype, np.longdouble)) if x.dtype.kind in "fc" else x
    if axis is None:
        result = function.accumulate(wide.ravel())
    else:
        result = function.accumulate(np.atleast_1d(wide), axis).reshape(x.shape)
    return result if wide is x else result.astype(x.dtype)


def _axes(axis: Any) -> Any:
    return (tuple(axis) or None) if isinstance(axis, list) else axis


def _integers_from(least_bytes: int | None) -> Callable[[np.dtype], Any]:
    def result_dtype(dtype: np.dtype) -> Any:
        default = jax.dtypes.canonicalize_dtype(int)
        is_narrow = dtype.kind in "biu" and dtype.itemsize < (least_bytes or default.itemsize)
        return default if is_narrow else dtype

    return result_dtype


def _extreme(name: str, function: np.ufunc) -> Op:
    def reference(x: np.ndarray, axis: int | None = None, dtype: Any = "int64") -> Any:
        values = _accumulated(function, x, axis)
        x = x.reshape(values.shape)
        positions = np.indices(x.shape)[axis or 0] if x.ndim else 0
        taken = np.where((x == values) | (x != x), positions, 0)
        return values, _accumulated(np.maximum, taken, axis).astype(dtype)

    return Op(
        getattr(jaxops, name),
        _scan_samples(Draw.distinct),
        reference,
        large_samples=_large_samples(Draw.values),
        errors=(*_BAD_AXIS, ErrorCase(Call(_X, 0, "float32"), TypeError, "int32, int64")),
        workloads=_workloads(name, getattr(lax, name), Draw.values),
    )


def _logsumexp(x: np.ndarray, axis: Any = None, keepdim: bool = False) -> np.ndarray:
    peak = np.max(x.astype(float), _axes(axis), keepdims=True, initial=-np.inf)
    shift = np.where(np.isfinite(peak), peak, 0)
    result = shift + np.log(np.exp(x - shift).sum(_axes(axis), keepdims=True))
    return result if keepdim else result.squeeze(_axes(axis))


OPS = (
    Op(
        jaxops.cumsum,
        _scan_samples(Draw.values),
        lambda x, axis=None, dtype=None: _accumulated(np.add, _cast(x, dtype), axis),
        large_samples=lambda draw: [*_large_samples(Draw.values)(draw), Call(draw.values(2100))],
        errors=(*_BAD_AXIS, *_BAD_CASTS),
        workloads=_workloads("cumsum", jnp.cumsum, Draw.values),
        result_dtype=_integers_from(None),
        tolerance=4,
    ),
    Op(
        jaxops.cumprod,
        _scan_samples(_factors),
        lambda x, dim=None, dtype=None: _accumulated(np.multiply, _cast(x, dtype), dim),
        large_samples=_large_samples(_factors),
        errors=(*_BAD_AXIS, *_BAD_CASTS),
        workloads=_workloads("cumprod", jnp.cumprod, _factors, (16384, 128)),
        result_dtype=_integers_from(4),
        tolerance=8,
    ),
    _extreme("cummax", np.maximum),
    _extreme("cummin", np.minimum),
    Op(
        jaxops.logcumsumexp,
        _scan_samples(Draw.values),
        lambda x, axis=None, dtype=None: _accumulated(
            np.logaddexp, _cast(x, dtype).astype(float), axis
        ),
        large_samples=_large_samples(Draw.values),
        errors=(*_BAD_AXIS, *_BAD_CASTS, ErrorCase(Call(_X, 0, "int32"), TypeError, "dtype must")),
        workloads=_workloads("logcumsumexp", lax.cumlogsumexp, Draw.values),
        result_dtype=_dtypes.inexact_dtype,
        tolerance=4,
    ),
    Op(
        jaxops.logsumexp,
        _reduction_samples(Draw.values),
        _logsumexp,
        large_samples=_large_samples(Draw.values),
        errors=_BAD_AXES,
        workloads=_workloads("logsumexp", jax.nn.logsumexp, Draw.values),
        result_dtype=_dtypes.inexact_dtype,
        tolerance=4,
    ),
    Op(
        jaxops.prod,
        _reduction_samples(_factors),
        lambda x, axis=None, keepdim=False, dtype=None: np.prod(
            _cast(x, dtype), _axes(axis), keepdims=keepdim
        ),
        large_samples=_large_samples(_factors),
        errors=(*_BAD_AXES, *_BAD_CASTS),
        workloads=_workloads("prod", jnp.prod, _factors),
        result_dtype=_integers_from(4),
        tolerance=8,
    ),
)
