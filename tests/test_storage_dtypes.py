"""Ops that only move data also move float8, int4 and PRNG keys."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import quickly_compiled

import jaxops

pytestmark = quickly_compiled

AT = np.int32([2, 0, 2])


def moves(x, at):
    return [
        jaxops.take_along_axis(x, at[:, None], 0),
        jaxops.index_select(x, at + 1, mode="fill", fill_value=x[0, 1]),
        jaxops.put_along_axis(x, at[None], x[:1, :3], 1),
        jaxops.index_put(x, (at,), x),
        jaxops.set_value(x, np.s_[:, jax.ds(at[0], 1)], x[:, :1]),
        jaxops.set_value(x, at > 0, x[1]),
        jaxops.slice_scatter(x, x[:, :2], [1], [1], [4], [2]),
        jaxops.repeat_interleave(x, 2, 1),
        jaxops.repeat_interleave(x, at, 0, output_size=4),
        jaxops.expand(x, [2, -1, -1]),
        jaxops.diag(x),
        jaxops.diag(x[0], 1, x[1, 1]),
    ]


ORDER = np.arange(12).reshape(3, 4)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "int4", "uint4", "key"])
def test_elements_move_as_their_numbers_do(dtype):
    keys = jax.random.split(jax.random.key(0), 12)
    elements = keys if dtype == "key" else (jnp.arange(12) % 8).astype(dtype)
    readable = jax.random.key_data if dtype == "key" else lambda x: np.asarray(x).astype("f4")
    found = jax.jit(moves)(elements.reshape(3, 4), AT)
    for result, numbers in zip(found, jax.jit(moves)(ORDER, AT), strict=True):
        assert result.dtype == elements.dtype
        np.testing.assert_array_equal(readable(result), readable(elements)[np.asarray(numbers)])


def test_keys_are_checked_and_do_not_mix_with_numbers():
    keys = jax.random.split(jax.random.key(0))
    assert jaxops.index_select(list(keys), [1]) == keys[1:]
    with pytest.raises(IndexError, match="holds 2"):
        jaxops.index_select(keys, [2])
    with pytest.raises(TypeError, match="keys do not mix"):
        jaxops.set_value(keys, 0, 1)


def test_arithmetic_refuses_them():
    x = jnp.zeros(2, "int4")
    with pytest.raises(TypeError, match="has dtype int4"):
        jaxops.index_put(x, ([0],), 1, accumulate=True)
    with pytest.raises(TypeError, match="has dtype int4"):
        jaxops.put_along_axis(x, [0], 1, 0, "add")
    with pytest.raises(OverflowError, match="does not fit int4"):
        jaxops.set_value(x, 0, 8)


def test_a_float8_gradient_is_summed_in_float32():
    x = jnp.ones(1, jnp.float8_e4m3fn)
    for read in (lambda x: jaxops.index_select(x, [0] * 64), lambda x: jaxops.expand(x, [64])):
        assert jax.grad(lambda x, read=read: read(x).astype("f4").sum())(x).tolist() == [64]
