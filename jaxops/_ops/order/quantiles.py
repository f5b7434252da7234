"""median and quantile."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.bounded_jit import bounded_jit
from grads._core.points import along, positions_along
from grads._core.precision import widen
from grads._rules.order import interpolate, ranked_positions, values_at
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index
from jaxops._checks.attributes import canonical_axes, one_of, static_bool, static_int, static_ints
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy, is_on_host
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import with_result_sharding
from jaxops._checks.signature import Arguments, Keywords, public_op
from jaxops._ops.order.places import Places, places_of
from jaxops._ops.order.sorting import as_indices, spec_without
from jaxops._ops.picked import Picked

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


def _lower_for_pytorch(title: str, args: Arguments, kwargs: Keywords) -> Arguments:
    """As in Paddle, PyTorch's keywords bring PyTorch's median."""
    if len(args) < 4 and ("input" in kwargs or "dim" in kwargs):
        kwargs.setdefault("mode", "min")
    return args


@public_op(dtypes=_dtypes.REAL, reorder=_lower_for_pytorch)
def median(x: ArrayInput, axis: int | None = None, keepdim: bool = False, mode: str = "avg") -> Any:
    """The median along an axis, or of all of `x`. A NaN makes it NaN.

    Unlike in jax.numpy, it does not overflow, and its time is linear in the length.

    Args:
        x: The samples.
        axis: The axis to reduce; all by default.
        keepdim: Whether what is reduced stays, with size 1.
        mode: Of two middle elements, "avg" gives the mean, as a float. "min" gives the smaller,
            and with an axis its index too. A call that writes `input=` or `dim=` is PyTorch's, and
            its default is "min".

    Examples:
        >>> jaxops.median([4, 1, 2, 3]).tolist()
        2.5
        >>> [part.tolist() for part in jaxops.median([4, 1, 2, 3], 0, mode="min")]
        [2, 2]
    """
    op = "median"
    x, axes = _samples(op, x, () if axis is None else (static_int(op, "axis", axis),))
    is_mean = one_of(op, "mode", mode, ("avg", "min")) == "avg"
    picked = _median(x, axes, static_bool(op, "keepdim", keepdim), is_mean)
    return picked.values if is_mean or axis is None else picked


@public_op(dtypes=_dtypes.REAL)
def quantile(
    x: ArrayInput,
    q: ArrayInput,
    axis: int | Sequence[int] | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Array:
    """The quantiles `q` over `axis`, or of all of `x`. A NaN makes them NaN.

    Unlike in jax.numpy, it does not overflow, takes infinities, and gives a sample exactly where
    `q` points at one to within its own rounding, as 0.29 does among 101 samples.

    Args:
        x: The samples.
        q: A number from 0 to 1, or a vector of them. Two or more make the result's first axis; as
            in Paddle, a vector of one does not. It may be traced, and gets a gradient.
        axis: The axes to reduce; all by default.
        keepdim: Whether they stay, with size 1.
        interpolation: Between two samples, "linear" and "midpoint" give a float. "lower",
            "higher" and "nearest" (the even rank at a tie) give one of the two.

    Examples:
        >>> jaxops.quantile([2.0, 7.0, np.inf], [0.25, 1]).tolist()
        [4.5, inf]
    """
    op = "quantile"
    x, axes = _samples(op, x, () if axis is None else static_ints(op, "axis", axis))
    method = one_of(op, "interpolation", interpolation, _INTERPOLATIONS)
    shares = as_index(op, "q", q, _dtypes.INTEGER + _dtypes.FLOAT)
    if shares.ndim > 1:
        raise ValueError(f"{op}: q must be a number or a vector, got shape {shares.shape}")
    if is_on_host(shares):
        shares = np.asarray(shares).ravel()
        if (bad := shares[~((shares >= 0) & (shares <= 1))]).size:
            raise ValueError(
                f"{op}: q must be from 0 to 1, got {bad[0]}; divide a percentile by 100"
            )
        shares = places_of(np, shares, _length(x, axes), method)
    return _quantile(
        index_policy(op, "raise"), shares, x, axes, static_bool(op, "keepdim", keepdim), method
    )


def _length(x: Array, axes: tuple[int, ...]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _samples(op: str, x: ArrayInput, given: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    x = as_array(op, "x", x, _dtypes.REAL)
    named = canonical_axes(op, given, x.ndim)
    axes = tuple(axis for axis in range(x.ndim) if axis in named or not given)
    if jax.export.is_symbolic_dim(length := _length(x, axes)):
        raise TypeError(f"{op}: axis must have a static size, but x has shape {x.shape}")
    if length == 0:
        raise ValueError(
            f"{op}: x has shape {x.shape}, so an axis to reduce is empty and has no {op}; "
            "choose another axis or handle empty input first"
        )
    require_sane_size(op, "x", (length,))
    return x, axes


def _picked(x: Array, axes: tuple[int, ...], keepdim: bool, places: Places) -> Picked:
    """The quantiles along a new first axis, and the positions of their ranks."""
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a not in axes]
    axis, length = axes[0] if axes else 0, _length(x, axes)
    rows = jnp.moveaxis(x, axes, range(axis, axis + len(axes)))
    rows = rows.reshape(*rows.shape[:axis], length, *rows.shape[axis + len(axes) :])
    positions = ranked_positions(rows, axis, along(axis, rows.ndim, places.ranks))
    if jnp.issubdtype(x.dtype, jnp.floating):
        nans = jnp.where(jnp.isnan(rows), positions_along(axis, rows.ndim, length), length)
        first_nan = nans.min(axis, keepdims=True)
        positions = jnp.where(first_nan < length, first_nan, positions)
    values = values_at(rows, axis, positions)
    if places.fractions is not None:
        dtype = _dtypes.inexact_dtype(x.dtype)
        low, high = jnp.split(widen(values.astype(dtype)), 2, axis)
        fractions = along(axis, rows.ndim, places.fractions.astype(low.dtype))
        values = interpolate(low, high, fractions).astype(dtype)
    parts = values, as_indices(positions)
    return Picked(*(jnp.moveaxis(y, axis, 0).reshape(y.shape[axis], *shape) for y in parts))


@bounded_jit(1, 2, 3)
def _median(x: Array, axes: tuple[int, ...], keepdim: bool, is_mean: bool) -> Picked:
    def pick(x: Array) -> Picked:
        method = "linear" if is_mean and _length(x, axes) % 2 == 0 else "lower"
        places = places_of(np, np.array([0.5]), _length(x, axes), method)
        values, indices = _picked(x, axes, keepdim, places)
        return Picked(
            values[0].astype(_dtypes.inexact_dtype(x.dtype) if is_mean else x.dtype), indices[0]
        )

    return with_result_sharding(pick, jax.P(*spec_without(x, axes, keepdim)), x)


@checked_jit(operands=1)
def _quantile(
    checks: Checks, q: Any, x: Array, axes: tuple[int, ...], keepdim: bool, method: str
) -> Array:
    def pick(x: Array, q: Any) -> Array:
        places, valid = q, None
        if not isinstance(q, Places):
            is_share = (q >= 0) & (q <= 1)
            places = places_of(jnp, jnp.where(is_share, q, 0).ravel(), _length(x, axes), method)
            problem = "q must be from 0 to 1; divide a percentile by 100"
            faults, valid = checks.require(
                (~is_share).sum(dtype="int32"), 0, 0, ValueError, problem
            )
            places = places._replace(ranks=jnp.where(faults == 0, places.ranks, 0))
        values = _picked(x, axes, keepdim, places).values
        values = values[0] if len(values) == 1 else values
        return checks.finish(values if valid is None else checks.filled(values, valid, None))

    spec = (*[None] * (q.size != 1), *spec_without(x, axes, keepdim))
    return with_result_sharding(pick, jax.P(*spec), x, q)
