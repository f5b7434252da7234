"""sin, cos and rsqrt with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array

from grads._core.kernel import BatchDims, Kernel, Target
from grads._core.precision import widen
from grads._kernels import select


@dataclass(frozen=True)
class _Elementwise(Kernel):
    """The named kernel of one array, in at least float32."""

    name: str
    options: tuple[Any, ...] = ()

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [
            select.run(self.name, target, widen(x), *self.options).astype(x.dtype) for x in args
        ]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(*args), dims


@jax.custom_jvp
def sin(x: Array) -> Array:
    return _Elementwise("sinusoid", (False,))(x)[0]


@jax.custom_jvp
def cos(x: Array) -> Array:
    return _Elementwise("sinusoid", (True,))(x)[0]


@jax.custom_jvp
def rsqrt(x: Array) -> Array:
    return _Elementwise("rsqrt")(x)[0]


def rsqrt_tangent(tangent: Array, out: Array) -> Array:
    root = widen(out)
    return (widen(tangent) * (-0.5 * root * root * root)).astype(tangent.dtype)


sin.defjvps(lambda tangent, _, x: tangent * cos(x))
cos.defjvps(lambda tangent, _, x: tangent * -sin(x))
rsqrt.defjvps(lambda tangent, out, _: rsqrt_tangent(tangent, out))
