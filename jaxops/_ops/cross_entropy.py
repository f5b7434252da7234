"""Cross-entropy of logits or probabilities against classes or soft labels."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from grads._core.integers import within
from grads._core.precision import widen, widened_dtype
from grads._rules import softmax
from grads._rules.indexing.points import Gather
from jaxops import _dtypes
from jaxops._checks.arrays import ArrayInput, as_array, as_index, as_number, require_dtype
from jaxops._checks.attributes import (
    canonical_axis,
    one_of,
    require_static,
    static_bool,
    static_int,
)
from jaxops._checks.dispatch import checked_jit
from jaxops._checks.runtime import Checks, index_policy
from jaxops._checks.sharding import first_use, spec_of, with_result_sharding
from jaxops._checks.signature import public_op


class _Options(NamedTuple):
    ignore_index: int
    reduction: str
    is_soft: bool
    axis: int
    use_softmax: bool
    smoothing: float


@public_op(dtypes=_dtypes.FLOAT, aliases={"target": "label"})
def cross_entropy(
    input: ArrayInput,
    label: ArrayInput,
    weight: ArrayInput | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    *,
    mode: str = "raise",
) -> Array:
    """The cross-entropy between `softmax(input)` and `label`.

    Neither the log-softmax nor a one-hot array is built. The loss and its gradient keep their
    digits for confident logits, and half precision is computed in float32.

    Args:
        input: Logits, with the classes along `axis`.
        label: Classes, in the shape of `input` with `axis` left out or of size 1. A negative class
            is out of range. With `soft_label`, probabilities in the shape of `input`.
        weight: One for each class. A row's weight is the mean of these under its smoothed label.
        ignore_index: A row with this class has a loss and a gradient of 0, even if it holds NaN.
        reduction: "mean", "sum" or "none". The mean divides by the total weight of the rows that
            are not ignored, and is 0 if there are none.
        soft_label: Whether `label` holds probabilities.
        axis: The axis of the classes. Unlike in PyTorch, it is the last by default.
        use_softmax: If false, `input` holds probabilities.
        label_smoothing: The share of each label that is spread evenly over the classes.
        mode: "raise" on a class out of range, "drop" (or "fill") to ignore its row, or
            "promise_in_bounds".

    Examples:
        >>> round(float(jaxops.cross_entropy([[0.0, 0.0], [np.nan, 1.0]], [1, -100])), 4)
        0.6931
    """
    op = "cross_entropy"
    x, label = (
        as_array(op, "input", input, _dtypes.FLOAT),
        as_index(op, "label", label, _dtypes.REAL),
    )
    if x.ndim == 0:
        raise ValueError(f"{op}: input must have an axis of classes, got a 0-d array")
    axis = canonical_axis(op, static_int(op, "axis", axis), x.ndim)
    if x.shape[axis] == 0:
        raise ValueError(f"{op}: input must have at least one class, got shape {x.shape}")
    require_static(op, "label_smoothing", label_smoothing)
    smoothing = float(as_number(op, "label_smoothing", label_smoothing))
    if not 0 <= smoothing <= 1:
        raise ValueError(f"{op}: label_smoothing must be from 0 to 1, got {smoothing}")
    if weight is not None:
        weight = as_array(op, "weight", weight, _dtypes.REAL)
        if weight.shape != (x.shape[axis],):
            raise ValueError(
                f"{op}: weight must hold one number for each of the {x.shape[axis]} classes, "
                f"got shape {weight.shape}"
            )
    options = _Options(
        static_int(op, "ignore_index", ignore_index),
        one_of(op, "reduction", reduction, ("mean", "sum", "none")),
        _is_soft(op, x, label, axis, static_bool(op, "soft_label", soft_label), smoothing),
        axis,
        static_bool(op, "use_softmax", use_softmax),
        smoothing,
    )
    if options.is_soft and options.ignore_index > 0:
        raise ValueError(f"{op}: ignore_index needs classes; give such rows a soft label of zeros")
    return _cross_entropy(index_policy(op, mode), label, x, weight, options)


def _is_soft(op: str, x: Array, label: Any, axis: int, soft_label: bool, smoothing: float) -> bool:
    """Check the label against the input. As in Paddle, with smoothing its shape decides."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    has_hard_shape = label.shape in ((*before, *after), (*before, 1, *after))
    if label.shape == x.shape and (soft_label or (smoothing and not has_hard_shape)):
        return True
    if soft_label and not (smoothing and has_hard_shape):
        raise ValueError(f"{op}: a soft label must have shape {x.shape}, got {label.shape}")
    if not has_hard_shape:
        raise ValueError(
            f"{op}: label must have shape {(*before, *after)} for input {x.shape} with classes on "
            f"axis {axis}, got {label.shape}; pass axis=1 for PyTorch's layout, or soft_label=True "
            "for probabilities"
        )
    require_dtype(op, "label", label.dtype, _dtypes.INTEGER)
    return False


@checked_jit(operands=2)
def _cross_entropy(checks: Checks, label: Any, x: Array, weight: Any, options: _Options) -> Array:
    axis, working = options.axis, widened_dtype(x.dtype)
    rows = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    shape = rows if options.is_soft else label.shape
    is_ignored, is_valid = jnp.zeros((), bool), None
    if not options.is_soft:
        label, is_ignored, is_valid = _classes(checks, label, x.shape[axis], options.ignore_index)

    def reduced(x: Array, label: Array, weight: Any, is_ignored: Array, is_valid: Any) -> Array:
        counts = jnp.broadcast_to(
            ~is_ignored if is_valid is None else ~is_ignored & is_valid, shape
        )
        counts, smoothing = counts.reshape(rows), options.smoothing
        if options.is_soft:
            label = label.astype(working) * (1 - smoothing) + smoothing / jnp.asarray(
                x.shape[axis], working
            )
        else:
            label = jnp.where(counts, label.reshape(rows).astype("int32"), 0)
        of_rows = softmax.cross_entropy if options.use_softmax else _of_probabilities
        losses, weights = of_rows(x, label, counts, axis, smoothing), counts.astype(working)
        if weight is not None:
            table = jnp.expand_dims(weight.astype(working), [a for a in range(x.ndim) if a != axis])
            weights = jnp.where(counts, _expectation(table, label, axis, smoothing), 0)
            losses *= weights
        if is_valid is not None:
            losses = checks.filled(losses, is_valid.reshape(rows), None)
        if options.reduction == "none":
            return losses.reshape(shape).astype(x.dtype)
        total = weights.sum() if options.reduction == "mean" else 1
        return (losses.sum() / jnp.where(total == 0, 1, total)).astype(x.dtype)

    kept = [None] * (len(shape) == x.ndim)
    spec = [*spec_of(x)[:axis], *kept, *spec_of(x)[axis + 1 :]]
    sharding = first_use(*spec * (options.reduction == "none"))
    operands = x, jnp.asarray(label), weight, is_ignored, is_valid
    return with_result_sharding(reduced, sharding, *operands)


def _classes(checks: Checks, label: Any, count: int, ignored: int) -> tuple[Array, Array, Any]:
    """The labels, which of them are ignored, and which are valid unless all are."""
    is_ignored = within(jnp.asarray(label), ignored, ignored)
    if isinstance(label, np.ndarray):  # it stays on the host, where it is checked at once
        label = label * (label != ignored)
    else:
        label = jnp.where(is_ignored, jnp.zeros_like(label), label)
    problem = (
        f"label holds {{value}}, out of range [0, {count}) for {count} classes; "
        "pass it as ignore_index if it marks padding"
    )
    label, is_valid = checks.require(label, 0, count - 1, IndexError, problem)
    return label, is_ignored, is_valid


def _expectation(values: Array, label: Array, axis: int, smoothing: float) -> Array:
    """The mean of `values` under each row's label. A soft one is smoothed already."""
    if label.dtype.kind != "i":
        return (values * label).sum(axis, keepdims=True)
    own = Gather((axis,), in_bounds=True).apply([label], values)
    if smoothing:
        return (1 - smoothing) * own + smoothing * values.mean(axis, keepdims=True)
    return own


def _of_probabilities(x: Array, label: Array, counts: Array, axis: int, smoothing: float) -> Array:
    if label.dtype.kind != "i":
        counts &= (label != 0) | (x != 0)  # 0 log 0 is 0
    elif not smoothing:  # a probability of 0 elsewhere in the row must not reach the gradient
        return -jnp.log(jnp.where(counts, widen(_expectation(x, label, axis, 0)), 1))
    return _expectation(-jnp.log(jnp.where(counts, widen(x), 1)), label, axis, smoothing)
