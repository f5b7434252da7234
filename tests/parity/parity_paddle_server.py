"""A program that answers pickled calls on its standard input with Paddle's outcomes.

Each call runs in a fork, so that one which corrupts memory cannot change a later one.
"""

import contextlib
import gc
import os
import pickle
import signal
import sys

import jax.numpy as jnp
import numpy as np
import paddle
from parity_outcome import Outcome, as_list, cotangents, is_float
from parity_spellings import spelling

from jaxops import registry
from jaxops.registry.record import Call


def to_tensor(array):
    if array.dtype == jnp.bfloat16:
        return paddle.to_tensor(array.view("uint16"))  # Paddle's name for bfloat16 in NumPy
    return paddle.to_tensor(array.copy())


def to_array(tensor):
    array = tensor.numpy()
    return array.view(jnp.bfloat16) if tensor.dtype == paddle.bfloat16 else array


def run(name, call, seed, with_gradients):
    """Yields the results and then, if asked, the gradients."""
    op = registry.find(name)
    tensors = [to_tensor(x) for x in call.operands]
    inputs = [tensor for tensor, x in zip(tensors, call.operands, strict=True) if is_float(x)]
    for tensor in inputs:
        tensor.stop_gradient = not with_gradients
    result = call.bind(spelling(name))(*tensors)
    yield [to_array(x) for x in as_list(result)]
    if not with_gradients:
        return
    outputs = as_list(op.invariants(result))
    weights = [
        to_tensor(np.asarray(x.conj(), x.dtype))
        for x in cotangents(list(map(to_array, outputs)), seed)
    ]
    pairs = [pair for pair in zip(outputs, weights, strict=True) if is_float(to_array(pair[0]))]
    found = paddle.grad([y for y, _ in pairs], inputs, [w for _, w in pairs], allow_unused=True)
    found = [paddle.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]
    yield [np.asarray(x.conj(), x.dtype) for x in map(to_array, found)]


def in_a_fork(seconds, steps):
    """What the generator `steps` yields, and what stopped it early or ""."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(seconds)
            with open(writer, "wb") as pipe:
                try:
                    for arrays in steps:
                        pickle.dump(arrays, pipe)
                        pipe.flush()
                except Exception as error:
                    pickle.dump(f"{type(error).__name__}: {error}", pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writer)
    sent = []
    with open(reader, "rb") as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            sent.append(pickle.load(pipe))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    error = sent.pop() if sent and isinstance(sent[-1], str) else ""
    if code:
        error = "hang" if code == -signal.SIGALRM else f"crash with status {code}"
    return sent, error


def answer(name, args, kwargs, seed, with_gradients, seconds):
    sent, error = in_a_fork(seconds, run(name, Call(*args, **kwargs), seed, with_gradients))
    return Outcome(*sent, gradient_error=error) if sent else Outcome(error=error)


def main():
    replies = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # Paddle prints
    paddle.disable_signal_handler()
    paddle.set_device("cpu")
    list(run("sin", Call(np.ones(2)), 0, True))  # so that no fork repeats Paddle's lazy set-up
    gc.freeze()  # a collection in a fork would copy every page that holds an object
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
