"""Running sums and extremes, and what the rules of all scans share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.interpreters import ad

from grads._core.kernel import BatchDims, Kernel, Target, batch_first
from grads._core.scan_steps import Scan
from grads._kernels import select
from grads._rules.indexing.points import Gather


@dataclass(frozen=True)
class AlongAxis(Kernel):
    """A kernel whose arrays all have one rank and, under `vmap`, the whole batch."""

    axis: int

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        size, leading = batch_first(args, dims)
        whole = [jnp.broadcast_to(x, (size, *x.shape[1:])) for x in leading]
        results = replace(self, axis=self.axis + 1)(*whole)
        return results, (0,) * len(results)

    def scan(self, target: Target, step: str, *operands: Array, **options: Any) -> Sequence[Array]:
        """Half precision gives results in float32."""
        return select.run("scan", target, Scan(step, self.axis, **options), *operands)


def like(model: ShapedArray, dtype: Any = None, **changes: Any) -> ShapedArray:
    """The type of a result. Tracing a reference's tree just to learn it would be slow."""
    return model.update(
        dtype=model.dtype if dtype is None else np.dtype(dtype), weak_type=False, **changes
    )


def no_tangent(x: Array) -> Any:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


@dataclass(frozen=True)
class LinearInLast(AlongAxis):
    """A linear map of its last argument, or the transpose of that. The others are constants."""

    transposed: bool = False

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return [like(types[-1])]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(*args[:-1], ad.instantiate_zeros(tangents[-1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        other = replace(self, transposed=not self.transposed)
        return [None] * (len(args) - 1) + other(*args[:-1], ad.instantiate_zeros(cotangents[0]))


@dataclass(frozen=True)
class _RunningSum(LinearInLast):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        step = "integer_sum" if x.dtype.kind in "iu" else "sum"
        return [self.scan(target, step, x, reverse=self.transposed)[0].astype(x.dtype)]


def cumsum(axis: int, x: Array) -> Array:
    if x.dtype.kind == "c":
        return lax.complex(cumsum(axis, x.real), cumsum(axis, x.imag))
    return _RunningSum(axis)(x)[0]


@dataclass(frozen=True)
class _AtExtremes(LinearInLast):
    """A gather at the indices of running extremes.

    Equal ones are neighbours, so its adjoint is a scan: faster than a scatter, and without drift.
    """

    makes_nan = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        if not self.transposed:
            return Gather((self.axis,), in_bounds=True).run(target, *args)
        return [self.scan(target, "run_sum", *args, reverse=True)[0].astype(args[1].dtype)]


@dataclass(frozen=True)
class RunningExtreme(AlongAxis):
    """The values and their int32 indices."""

    makes_nan = False
    largest: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        is_narrow = x.dtype.kind in "biu" and x.dtype.itemsize < 4
        words = x.astype("int32") if is_narrow else x
        values, indices = self.scan(target, "max" if self.largest else "min", words, results=2)
        return values.astype(x.dtype), indices

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return like(types[0]), like(types[0], "int32")

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        values, indices = self(*args)
        (moved,) = _AtExtremes(self.axis)(indices, ad.instantiate_zeros(tangents[0]))
        return [values, indices], [moved, no_tangent(indices)]
