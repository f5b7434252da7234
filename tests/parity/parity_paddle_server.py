"""A program that answers pickled calls on its standard input with Paddle's outcomes.

Each call runs in a fork, so that one which corrupts memory cannot change a later one.
"""

import os
import pickle
import signal
import sys

import jax.numpy as jnp
import numpy as np
import paddle
from parity_outcome import Outcome, as_list, cotangents, is_float

from jaxops import linalg, registry
from jaxops.registry.record import Call


def to_tensor(array):
    if array.dtype == jnp.bfloat16:
        return paddle.to_tensor(array.view("uint16"))  # Paddle's name for bfloat16 in NumPy
    return paddle.to_tensor(array.copy())


def to_array(tensor):
    array = tensor.numpy()
    return array.view(jnp.bfloat16) if tensor.dtype == paddle.bfloat16 else array


def set_value(x, index, value):
    result = x.clone()
    result[index] = value
    return result


def arange(*args, size=None, **kwargs):
    return paddle.arange(*args, **kwargs)


def spelling(name):
    own = {"set_value": set_value, "arange": arange}
    return own.get(name) or getattr(paddle.linalg if name in linalg.__all__ else paddle, name)


def run(name, call, seed, with_gradients):
    op = registry.find(name)
    tensors = [to_tensor(x) for x in call.operands]
    inputs = [tensor for tensor, x in zip(tensors, call.operands, strict=True) if is_float(x)]
    for tensor in inputs:
        tensor.stop_gradient = not with_gradients
    result = call.bind(spelling(name))(*tensors)
    if not with_gradients:
        return [to_array(x) for x in as_list(result)]
    outputs = as_list(op.invariants(result))
    weights = [
        to_tensor(np.asarray(x.conj(), x.dtype))
        for x in cotangents(list(map(to_array, outputs)), seed)
    ]
    found = paddle.grad(outputs, inputs, weights, allow_unused=True)
    if any(x is None for x in found):
        raise ValueError("an operand got no gradient")
    return [np.asarray(x.conj(), x.dtype) for x in map(to_array, found)]


def in_a_fork(seconds, function, *args):
    """The result of `function` and "", or no arrays and what went wrong."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(seconds)
            try:
                answer = function(*args), ""
            except Exception as error:
                answer = [], f"{type(error).__name__}: {error}"
            with open(writer, "wb") as pipe:
                pickle.dump(answer, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        sent = pipe.read()
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code == 0:
        return pickle.loads(sent)
    return [], "hang" if code == -signal.SIGALRM else f"crash with status {code}"


def answer(name, args, kwargs, seed, with_gradients, seconds):
    call, outcome = Call(*args, **kwargs), Outcome()
    outcome.results, outcome.error = in_a_fork(seconds, run, name, call, seed, False)
    if with_gradients and not outcome.error:
        outcome.gradients, outcome.gradient_error = in_a_fork(seconds, run, name, call, seed, True)
    return outcome


def main():
    replies = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # Paddle prints
    paddle.disable_signal_handler()
    paddle.set_device("cpu")
    reply = paddle.__version__
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply = answer(*request)


if __name__ == "__main__":
    main()
