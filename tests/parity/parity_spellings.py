"""Each op in Paddle. Keywords that Paddle lacks are stripped, and its result is padded instead."""

import functools

import paddle
from parity_outcome import function_of


def _padded(result, size, fill_value=0):
    if size is None or size == result.shape[0]:
        return result
    shape = [size - result.shape[0], *result.shape[1:]]
    return paddle.concat([result, paddle.full(shape, fill_value).astype(result.dtype)])


def _sized(function, *args, size=None, fill_value=0, **kwargs):
    result = function(*args, **kwargs)
    if isinstance(result, tuple | list):
        return [_padded(x, size, fill_value) for x in result]
    return _padded(result, size, fill_value)


def _by_segment(function, data, ids, num_segments=None):
    return _padded(function(data, ids), num_segments)


def _segment_softmax(data, ids, num_segments=None):
    powers = (data - paddle.gather(paddle.geometric.segment_max(data.detach(), ids), ids)).exp()
    return powers / paddle.gather(paddle.geometric.segment_sum(powers, ids), ids)


def _set_value(x, index, value):
    result = x.clone()
    result[index] = value
    return result


def _solve(x, y, left=True):
    """Integers stand for a `y` that needs no gradient."""
    return paddle.linalg.solve(x, y.astype(x.dtype) if y.is_integer() else y, left)


def _polar(x, proper=False):
    w, _, vh = paddle.linalg.svd(x)
    if proper:
        signs = paddle.ones_like(w[..., :1, :])
        signs[..., -1] = paddle.linalg.det(x.detach()).sign()[..., None]
        w = w * signs
    return w @ vh, (w @ vh).mT.conj() @ x


def _hermitian_function(x, f):
    if x.is_integer():
        return paddle.linalg.eigh(x)  # which has no such kernel
    below = paddle.tril(paddle.ones(x.shape[-2:]), -1).astype(x.dtype) * x
    diagonal = paddle.eye(x.shape[-1]).astype(x.dtype) * (x + x.conj()) / 2
    w, v = paddle.linalg.eigh(below + below.mT.conj() + diagonal)
    return (v * f(w)[..., None, :].astype(v.dtype)) @ v.mT.conj()


_OWN = {
    "hermitian_function": _hermitian_function,
    "polar": _polar,
    "arange": lambda *args, size=None, **kwargs: paddle.arange(*args, **kwargs),
    "get_value": functools.partial(_sized, lambda x, index: x[index]),
    "segment_softmax": _segment_softmax,
    "set_value": _set_value,
    "solve": _solve,
}


def spelling(name):
    if name in _OWN:
        return _OWN[name]
    function = function_of(paddle, name)
    if name.startswith("segment_"):
        return functools.partial(_by_segment, function)
    if name in ("bincount", "masked_select", "nonzero"):
        return functools.partial(_sized, function)
    return function
