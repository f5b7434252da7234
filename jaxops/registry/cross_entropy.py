"""The record of cross_entropy."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload

_X, _LABEL = np.ones((2, 3), "float32"), np.array([0, 2], "int32")
_REDUCTIONS = ("mean", "sum", "none")


def _samples(draw: Draw) -> Iterator[Call]:
    def positive(*shape: int) -> np.ndarray:
        return draw.rng.uniform(0.2, 1, shape).astype(draw.dtype)

    shape, axis = draw.shape(3), draw.choice(-1, -1, 0, 1)
    label = draw.indices(shape[axis], *np.delete(shape, axis))
    label = draw.choice(label, np.expand_dims(label, axis))
    yield Call(
        draw.values(*shape), label, None, draw.choice(-100, 1), draw.choice(*_REDUCTIONS), axis=axis
    )
    rows, classes = draw.shape(2)
    soft_label, use_softmax = draw.choice(False, True), draw.choice(True, True, False)
    label = draw.rng.dirichlet(np.full(classes, 9), rows).astype(draw.dtype)
    yield Call(
        (draw.values if use_softmax else positive)(rows, classes),
        label if soft_label else draw.rng.permutation(rows).astype("int32") % classes,
        draw.choice(positive(classes), positive(classes), None),
        reduction=draw.choice(*_REDUCTIONS),
        soft_label=soft_label,
        use_softmax=use_softmax,
        label_smoothing=draw.choice(0.0, 0.25),
    )


def _reference(
    input: np.ndarray,
    label: np.ndarray,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
) -> np.ndarray:
    x = np.moveaxis(input, axis, -1)
    classes, counts = x.shape[-1], np.ones(x.shape[:-1], bool)
    if soft_label:
        shape, wanted = input.sum(axis, keepdims=True).shape, np.moveaxis(label, axis, -1)
    else:
        shape, label = label.shape, label.reshape(x.shape[:-1])
        wanted, counts = label[..., None] == np.arange(classes), label != ignore_index
    wanted = wanted * (1 - label_smoothing) + label_smoothing / classes
    shifted = x - x.max(-1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)) if use_softmax else np.log(x)
    weights = counts * (1 if weight is None else wanted @ weight)
    losses = -(wanted * logs).sum(-1) * weights
    if reduction == "none":
        return losses.reshape(shape)
    return losses.sum() / (weights.sum() or 1 if reduction == "mean" else 1)


def _in_jax(x: Any, label: Any) -> Any:
    return (jax.nn.logsumexp(x, -1) - jnp.take_along_axis(x, label[:, None], 1)[:, 0]).mean()


def _workload(sizes: tuple[int, int]) -> Workload:
    return Workload(
        "{} rows, {} classes",
        sizes,
        lambda draw, rows, classes: (draw.values(rows, classes), draw.indices(classes, rows)),
        jaxops.cross_entropy,
        _in_jax,
        lambda torch, x, label: torch.nn.functional.cross_entropy(x, label),
        lambda paddle, x, label: paddle.nn.functional.cross_entropy(x, label),
    )


OPS = (
    Op(
        jaxops.cross_entropy,
        _samples,
        _reference,
        large_samples=lambda draw: [
            Call(draw.values(41, 2500), draw.indices(2500, 41), reduction="none"),
            Call(draw.values(2, 150, 19), draw.indices(150, 2, 19), reduction="none", axis=1),
        ],
        errors=(
            ErrorCase(Call(_X, _LABEL + 1), IndexError, "label holds 3"),
            ErrorCase(Call(_X, _LABEL - 1), IndexError, "label holds -1"),
            ErrorCase(Call(_X, _X), ValueError, "soft_label=True"),
            ErrorCase(Call(_X, _LABEL, soft_label=True), ValueError, "soft label must have shape"),
            ErrorCase(Call(_X, _X[:, 0]), TypeError, "label has dtype float"),
            ErrorCase(Call(_X, _LABEL, _X[:, 0]), ValueError, "each of the 3 classes"),
            ErrorCase(Call(_X, _LABEL, reduction="average"), ValueError, "reduction"),
            ErrorCase(Call(_X, _LABEL, label_smoothing=2), ValueError, "label_smoothing"),
            ErrorCase(Call(_X[:, :0], _LABEL), ValueError, "at least one class"),
        ),
        workloads=(_workload((512, 8192)), _workload((64, 128000)), _workload((65536, 10))),
        tolerance=4,
    ),
)
