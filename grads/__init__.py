"""The backward rules of jaxops as functions: the op's arrays, `out_grad`, then its attributes.

Each validates its arguments as the op does, and runs the rule that `jax.grad` would run.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array

import jaxops  # it is built on this package, so its names are looked up only when called
from grads._rules.elementwise import rsqrt_tangent

__all__ = [
    "cos_grad",
    "repeat_interleave_grad",
    "rsqrt_grad",
    "set_value_grad",
    "sin_grad",
    "take_along_axis_grad",
]


def take_along_axis_grad(
    arr: Any, indices: Any, out_grad: Any, axis: int, broadcast: bool = True, **options: Any
) -> Array:
    """The cotangent of `arr` in `take_along_axis(arr, indices, axis, broadcast, **options)`.

    >>> take_along_axis_grad([0.0, 0.0, 0.0], [2, -1], [1, 4], 0).tolist()
    [0.0, 0.0, 5.0]
    """

    def read(arr: Array) -> Array:
        return jaxops.take_along_axis(arr, indices, axis, broadcast, **options)

    return _pull_back("take_along_axis_grad", read, out_grad, arr=arr)[0]


def set_value_grad(
    x: Any, index: Any, value: Any, out_grad: Any, **options: Any
) -> tuple[Array, ...]:
    """The cotangents of `x` and `value` in `set_value(x, index, value, **options)`.

    >>> [grad.tolist() for grad in set_value_grad([0.0, 0.0], [0, 0], [1.0, 2.0], [3, 5])]
    [[0.0, 5.0], [0.0, 3.0]]
    """

    def write(x: Array, value: Array) -> Array:
        return jaxops.set_value(x, index, value, **options)

    return _pull_back("set_value_grad", write, out_grad, x=x, value=value)


def repeat_interleave_grad(
    x: Any, repeats: Any, out_grad: Any, axis: int | None = None, **options: Any
) -> Array:
    """The cotangent of `x` in `repeat_interleave(x, repeats, axis, **options)`.

    `output_size` is that of `out_grad` unless it is given.

    >>> repeat_interleave_grad([0.0, 0.0], 2, [1, 2, 3, 4]).tolist()
    [3.0, 7.0]
    """
    shape = jax.numpy.shape(out_grad) if hasattr(out_grad, "shape") else ()
    if -len(shape) <= (axis or 0) < len(shape):
        options.setdefault("output_size", shape[axis or 0])

    def repeat(x: Array) -> Array:
        return jaxops.repeat_interleave(x, repeats, axis, **options)

    return _pull_back("repeat_interleave_grad", repeat, out_grad, x=x)[0]


def sin_grad(x: Any, out_grad: Any) -> Array:
    """The cotangent of `x` in `sin(x)`.

    >>> sin_grad([0.0], [3.0]).tolist()
    [3.0]
    """
    return _pull_back("sin_grad", jaxops.sin, out_grad, x=x)[0]


def cos_grad(x: Any, out_grad: Any) -> Array:
    """The cotangent of `x` in `cos(x)`.

    >>> cos_grad([np.pi / 2], [3.0]).tolist()
    [-3.0]
    """
    return _pull_back("cos_grad", jaxops.cos, out_grad, x=x)[0]


def rsqrt_grad(out: Any, out_grad: Any) -> Array:
    """The cotangent of `x`, given `out = rsqrt(x)`, as in Paddle.

    >>> rsqrt_grad([0.5], [1.0]).tolist()
    [-0.0625]
    """
    from jaxops._checks.arrays import as_cotangent, as_differentiable

    out = as_differentiable("rsqrt_grad", "out", out)
    return rsqrt_tangent(as_cotangent("rsqrt_grad", out_grad, out), out)


def _pull_back(name: str, op: Callable[..., Array], out_grad: Any, **arrays: Any) -> Any:
    from jaxops._checks.arrays import as_cotangent, as_differentiable

    out, pull_back = jax.vjp(op, *(as_differentiable(name, *named) for named in arrays.items()))
    return pull_back(as_cotangent(name, out_grad, out))
