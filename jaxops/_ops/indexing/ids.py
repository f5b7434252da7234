"""Ops that turn each id of a token or a class into a vector."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.precision import widen
from grads._rules.indexing.embedding import with_capped_norm, with_divided_gradient
from grads._rules.indexing.points import Gather, SumAtPoints
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_number
from jaxops._checks.attributes import require_static, static_bool, static_int, static_size
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy, is_on_host
from jaxops._checks.shapes import require_sane_size
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import public_op
from jaxops._ops.indexing.gather import as_fill_value
from jaxops._ops.indexing.tuples import TuplePoints, points_in_front

_HAVE_ZERO = tuple(dtype for dtype in _dtypes.MOVABLE if dtype != "key")


class _Options(NamedTuple):
    padding_idx: int | None
    cap: tuple[float, float] | None  # `max_norm` and `norm_type`
    by_frequency: bool


@public_op(dtypes=_dtypes.MOVABLE)
def embedding(
    x: ArrayInput,
    weight: ArrayInput,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    *,
    mode: str = "raise",
    fill_value: ArrayInput | None = None,
    wrap_negative_indices: bool = True,
    out_sharding: Any = None,
) -> Array:
    """Look up the row of `weight` for each id in `x`.

    Unlike in `weight[x]`, an id out of range raises, and half-precision gradients accumulate in
    float32. The keywords after `*` are those of `take_along_axis`.

    Args:
        x: Integers of any shape, to which the result adds a last axis.
        weight: A matrix with one row for each id.
        padding_idx: An id that reads zeros, whatever its row holds, and passes no gradient.
        max_norm: A row with a larger norm is scaled down to this in the result; None or 0 for no
            limit. Paddle overwrites the row in `weight`. Here `weight` stays as it is, and the
            gradient goes through the scaling.
        norm_type: The p of that norm: positive, or inf.
        sparse: Has no effect, as JAX's gradients are dense.
        scale_grad_by_freq: Divides each row's derivative by the count of its id in `x`.

    Examples:
        >>> jaxops.embedding([[2, 0]], [[1, 2], [3, 4], [5, 6]], padding_idx=0).tolist()
        [[[5, 6], [0, 0]]]
    """
    op = "embedding"
    static_bool(op, "sparse", sparse)
    options = _Options(
        None if padding_idx is None else static_int(op, "padding_idx", padding_idx),
        None if max_norm is None else _norm_cap(op, max_norm, norm_type),
        static_bool(op, "scale_grad_by_freq", scale_grad_by_freq),
    )
    dtypes = _dtypes.MOVABLE if padding_idx is None else _HAVE_ZERO
    weight = as_array(op, "weight", weight, _dtypes.INEXACT if options.cap else dtypes)
    return _embedding(
        index_policy(op, mode, wrap_negative_indices),
        as_index(op, "x", x),
        weight,
        as_fill_value(op, fill_value, weight),
        options,
        out_sharding,
    )


@public_op(dtypes=_dtypes.INTEGER)
def one_hot(
    x: ArrayInput,
    num_classes: int = -1,
    *,
    mode: str = "raise",
    wrap_negative_indices: bool = False,
) -> Array:
    """For each label in `x`, a float32 vector that is 1 at the label and 0 elsewhere.

    A label outside [0, num_classes) raises, where `jax.nn.one_hot` gives zeros; for those, pass
    `mode="fill"`. `num_classes=-1` stands for `x.max() + 1`, which a traced `x` cannot give.

    Examples:
        >>> jaxops.one_hot([2, 0], 3).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    op = "one_hot"
    labels, count = as_index(op, "x", x), static_int(op, "num_classes", num_classes)
    if count == -1:
        if not is_on_host(labels):
            raise TypeError(f"{op}: x is traced, so pass a static num_classes")
        if labels.size == 0:
            raise ValueError(f"{op}: x is empty and has no largest label; pass num_classes")
        count = max(int(np.max(np.asarray(labels))), 0) + 1
    policy = index_policy(op, mode, wrap_negative_indices)
    return _one_hot(policy, labels, static_size(op, "num_classes", count))


def _norm_cap(op: str, max_norm: Any, norm_type: Any) -> tuple[float, float] | None:
    require_static(op, "max_norm", max_norm)
    require_static(op, "norm_type", norm_type)
    limit, p = as_number(op, "max_norm", max_norm), as_number(op, "norm_type", norm_type)
    if not limit >= 0:
        raise ValueError(f"{op}: max_norm must be positive, or None for no limit, got {limit}")
    if not p > 0:
        raise ValueError(f"{op}: norm_type must be positive or inf, got {p}")
    return (float(limit), float(p)) if 0 < limit < np.inf else None


@checked_jit(operands=2)
def _embedding(
    checks: Checks, ids: Any, weight: Array, fill: Any, options: _Options, sharding: Any
) -> Array:
    op, padding = checks.op, options.padding_idx
    if weight.ndim != 2:
        raise ValueError(
            f"{op}: weight must be a matrix, got shape {weight.shape}; for another rank, "
            "use gather_nd(weight, x[..., None])"
        )
    count, shape = weight.shape[0], (*ids.shape, weight.shape[1])
    require_sane_size(op, "x", shape)
    if padding is None:
        index, how = checks.lookup("x", ids, count, 0)
    elif -count <= padding < count:
        # A position out of range reads zeros, which spares a pass over the result.
        index, how = checks.positions("x", ids, count, 0), {}
        index = jnp.where(index == padding % count, count, index)
    else:
        raise ValueError(f"{op}: padding_idx must lie in [{-count}, {count}), got {padding}")

    is_trusted = checks.trusts(ids)

    def read(ids: Array, index: Array, weight: Array, fill: Any) -> Array:
        at = points_in_front([index], weight.shape, how)
        pick, table = partial(Gather(at.axes, **how).apply, at.indices), weight.reshape(at.view)
        if options.by_frequency and jnp.issubdtype(weight.dtype, jnp.inexact):
            rows = with_divided_gradient(pick(widen(table)), jnp.maximum(pick(_frequencies(at)), 1))
        else:
            rows = pick(table)
        rows = rows.astype(weight.dtype).reshape(shape)
        if options.cap:
            rows = with_capped_norm(rows, *options.cap)
        if is_trusted:
            return rows
        return checks.filled(rows, checks.is_inside(ids, count)[..., None], fill)

    layout = first_use(*spec_of(ids), spec_of(weight)[1]) if sharding is None else sharding
    return with_result_sharding(read, layout, ids, index, weight, fill)


def _frequencies(at: TuplePoints) -> Array:
    count = SumAtPoints(at.axes, shape=(*at.view[:-1], 1), **at.options)
    return count.apply(at.indices, jnp.ones_like(at.indices[0], "int32"))


@checked_jit(operands=0)
def _one_hot(checks: Checks, labels: Any, count: int) -> Array:
    require_sane_size(checks.op, "num_classes", (*labels.shape, count))
    positions = checks.positions("x", labels, count, labels.ndim)[..., None]
    classes = jnp.arange(count, dtype="int32").reshape((1,) * labels.ndim + (count,))
    vectors = (positions == classes).astype("float32")
    return vectors if checks.trusts(labels) else checks.filled(vectors, positions < count, None)
