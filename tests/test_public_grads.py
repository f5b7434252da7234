"""The functions of `grads`, by themselves."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, quickly_compiled

import grads
import jaxops

pytestmark = quickly_compiled

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    ("name", "arrays", "attributes"),
    [
        ("take_along_axis", (X, np.int32([[2, -1], [0, 1]])), (1,)),
        ("take_along_axis", (X, np.int32([[1]])), (0, False)),
        ("repeat_interleave", (X, np.int32([2, 0, 1])), (-1,)),
        ("sin", (X,), ()),
        ("cos", (X,), ()),
    ],
)
def test_each_gives_what_jax_vjp_gives(name, arrays, attributes):
    out, pull_back = jax.vjp(lambda x: getattr(jaxops, name)(x, *arrays[1:], *attributes), X)

    def grad(*args):
        return getattr(grads, f"{name}_grad")(*args, *attributes)

    assert_same([grad(*arrays, out), jax.jit(grad)(*arrays, out)], [pull_back(out)] * 2, 1e-6)


@pytest.mark.parametrize("index", [np.s_[:, ::2], X > 2, np.s_[[0, 0], 1], np.s_[jax.ds(1, 1)]])
def test_set_value_grad_takes_the_index_of_set_value(index):
    expected = jax.vjp(lambda x, v: jaxops.set_value(x, index, v), X, np.float32(7))[1](X)
    assert_same(grads.set_value_grad(X, index, 7, X), expected)


def test_arguments_are_validated():
    with pytest.raises(IndexError, match="holds 3"):
        grads.take_along_axis_grad(X, [[3]], [[1], [1]], 1)
    assert not grads.take_along_axis_grad(X, [[3]], [[1], [1]], 1, mode="fill").any()
    with pytest.raises(ValueError, match=r"sin_grad: out_grad must have .*\(2, 3\), got \(3,\)"):
        grads.sin_grad(X, X[0])
    with pytest.raises(ValueError, match="add up to 4"):
        grads.repeat_interleave_grad([1.0, 2.0], 2, jnp.ones(5))


def test_grads_can_be_imported_first():
    script = "import grads; assert grads.sin_grad(0.0, 2.0) == 2"
    subprocess.run([sys.executable, "-c", script], check=True)
