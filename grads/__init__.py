"""The backward rules of jaxops, as plain array functions."""

from grads.assign import set_value_grad
from grads.elementwise import cos_grad, rsqrt_grad, sin_grad
from grads.gather import take_along_axis_grad
from grads.repeat import repeat_interleave_grad

__all__ = [
    "cos_grad",
    "repeat_interleave_grad",
    "rsqrt_grad",
    "set_value_grad",
    "sin_grad",
    "take_along_axis_grad",
]
