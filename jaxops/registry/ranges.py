"""Records of the ops that make ranges."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call, ErrorCase, Op, Workload


def _arange_samples(draw: Draw) -> Iterator[Call]:
    low, stride, count = draw.size(0, 5), draw.size(2, 4), draw.size(1, 6)
    unit = 1 if draw.dtype.kind in "biu" else 0.25
    start, end, step = low * unit, (low + stride * count - 1) * unit, stride * unit
    yield Call(*draw.choice((start, end, step), (end, start, -step)), dtype=draw.dtype.name)
    arrays = [np.asarray(number).astype(draw.dtype) for number in (start, end, step)]
    yield Call(*arrays, dtype=draw.dtype.name, size=count)


def _arange(start: Any, end: Any, step: Any, dtype: str, size: int | None = None) -> Any:
    return np.arange(float(start), float(end), float(step))


def _linspace_samples(draw: Draw) -> Iterator[Call]:
    yield Call(draw.size(0, 9), draw.size(0, 40), draw.size(1, 9), draw.dtype.name)
    yield Call(draw.values(), draw.values(), draw.size(2, 9), draw.dtype.name)
    yield Call(0.5, 10.5, 5, draw.dtype.name)


def _linspace(start: Any, stop: Any, num: int, dtype: str) -> Any:
    if jnp.dtype(dtype).kind not in "iu":
        return np.linspace(start, stop, num)
    step = Fraction(int(stop) - int(start), max(num - 1, 1))
    return np.array([math.trunc(int(start) + i * step) for i in range(num)])


def _length_as_shape(draw: Draw, length: int) -> list[np.ndarray]:
    """A workload's spellings see only operands, so an empty one carries the length."""
    return [np.zeros((length, 0), bool)]


OPS = (
    Op(
        jaxops.arange,
        _arange_samples,
        _arange,
        errors=(
            ErrorCase(Call(0, 5, 0), ValueError, "step is 0"),
            ErrorCase(Call(0, 5, 0.5, "int32"), ValueError, "step is 0"),
            ErrorCase(Call(0, math.inf), ValueError, "must be finite"),
            ErrorCase(Call([0, 1], 5), ValueError, "start must be one number"),
            ErrorCase(Call(0, np.array(5), size=4), ValueError, "give 5 elements"),
            ErrorCase(Call(0, 300, dtype="int8"), OverflowError, "does not fit int8"),
            ErrorCase(Call(0, 1, 1e-12), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "{} floats",
                (2097152,),
                _length_as_shape,
                lambda n: jaxops.arange(0, n.shape[0] / 2, 0.5),
                lambda n: jnp.arange(0, n.shape[0] / 2, 0.5, "float32"),
                lambda torch, n: torch.arange(0, n.shape[0] / 2, 0.5),
                lambda paddle, n: paddle.arange(0, n.shape[0] / 2, 0.5, "float32"),
            ),
        ),
        tolerance=1,
    ),
    Op(
        jaxops.linspace,
        _linspace_samples,
        _linspace,
        large_samples=lambda draw: [Call(draw.values(), draw.values(), 1001, draw.dtype.name)],
        errors=(
            ErrorCase(Call(0, 1, -1), ValueError, "num must not be negative"),
            ErrorCase(Call(0, 1, 2.5), TypeError, "num must be an integer"),
            ErrorCase(Call([0, 1], 1, 3), ValueError, "start must be one number"),
            ErrorCase(Call(0, np.array(300), 3, "int8"), OverflowError, "does not fit int8"),
            ErrorCase(Call(0, 1, 10**12), ValueError, "limits"),
        ),
        workloads=(
            Workload(
                "{} floats",
                (2097152,),
                _length_as_shape,
                lambda n: jaxops.linspace(-1, 3, n.shape[0]),
                lambda n: jnp.linspace(-1, 3, n.shape[0], dtype="float32"),
                lambda torch, n: torch.linspace(-1, 3, n.shape[0]),
                lambda paddle, n: paddle.linspace(-1, 3, n.shape[0]),
            ),
        ),
        tolerance=2,
    ),
)
