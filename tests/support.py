"""Helpers that several test modules share."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import registry
from jaxops.registry.draw import Draw

# What a failed check raises from compiled code: JAX wraps it, differently on a warm call.
RUN_TIME_ERRORS = (jax.errors.JaxRuntimeError, ValueError)


def assert_same(found, expected, rtol=0.0):
    """Equal trees, shapes and values, up to `rtol` of each leaf's largest entry."""
    for one, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        one, other = (np.asarray(x) for x in (one, other))
        assert one.shape == other.shape
        if rtol and jnp.issubdtype(one.dtype, jnp.inexact):
            one, other = one.astype(complex), other.astype(complex)
            scale = abs(other[np.isfinite(other)]).max(initial=0)
            np.testing.assert_allclose(one, other, rtol=0, atol=rtol * scale)
        else:
            np.testing.assert_array_equal(one, other)


def raises_at_run_time(message, function, *args):
    with pytest.raises(RUN_TIME_ERRORS, match=re.escape(message)):
        jax.block_until_ready(function(*args))


def is_float(array):
    return jnp.issubdtype(array.dtype, jnp.inexact)


def with_gradients(function):
    """The result of `function` and the cotangents of its float operands, for a fixed cotangent."""

    def run(*operands):
        result, pull_back = jax.vjp(function, *operands)
        if not all(map(is_float, jax.tree.leaves(result))):
            return result, []
        # A cotangent made from the result has its sharding and follows it through vmap.
        cotangents = pull_back(jax.tree.map(jnp.cos, result))
        return result, [x for x in cotangents if x.dtype != jax.dtypes.float0]

    return run


def bound_samples(op, seed=0):
    """Each float32 (or int32) sample of `op`, as a function and its operands."""
    for call in op.samples(Draw("float32" if "float32" in op.dtypes else "int32", seed)):
        if call.operands:
            function = call.bind(lambda *a, **k: op.invariants(op.function(*a, **k)))
            yield function, jax.device_put(call.operands)


on_cpu = pytest.mark.usefixtures("cpu_by_default")  # for a test of what only the CPU does
# For a whole module whose subject is not rounding, machine code or speed.
quickly_compiled = pytest.mark.usefixtures("quick_compiler")
every_op = pytest.mark.parametrize("op", registry.OPS.values(), ids=registry.OPS)
HEADLINE = ("take_along_axis", "set_value", "repeat_interleave")
# Compiling dominates, so the default run gives the full treatment to the headline ops alone.
headline_first = pytest.mark.parametrize(
    "op",
    [
        pytest.param(op, id=name, marks=() if name in HEADLINE else pytest.mark.slow)
        for name, op in registry.OPS.items()
    ],
)
COMMON_DTYPES = ("int32", "bfloat16", "float32")
