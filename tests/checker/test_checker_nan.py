"""One NaN is never lost: XLA's max can drop it from 4,096 elements on, and Python's by order."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import registry
from jaxops.registry.record import Call
from jaxops.registry.values import value_error
from jaxops.testing import GradientError, check_grads

X = np.linspace(1, 2, 5000, dtype="float32")


@pytest.mark.parametrize("at", [0, 2500, -1])
def test_in_a_large_result(at):
    result = jnp.sin(X).at[at].set(jnp.nan)
    assert value_error(registry.find("sin"), Call(X), X.dtype, result)[0] == np.inf


@pytest.mark.parametrize("at", range(3))
def test_in_any_of_several_results(at):
    x = np.diag(X[[-1, 0]])
    results = list(jnp.linalg.svd(x))
    results[at] *= jnp.nan
    assert value_error(registry.find("svd"), Call(x), x.dtype, tuple(results))[0] == np.inf


def doubling(pull_back):
    function = jax.custom_vjp(lambda x: 2 * x)
    function.defvjp(lambda x: (2 * x, None), lambda _, g: (pull_back(g),))
    return function


def test_in_a_large_gradient():
    function = doubling(lambda g: (2 * g).at[2500].set(jnp.nan))
    with pytest.raises(GradientError, match="non-finite"):
        check_grads(function, (X,), modes=["rev"])


def test_in_a_gradient_that_is_nan_only_under_vmap():
    slope = jax.custom_batching.custom_vmap(lambda g: 2 * g)
    slope.def_vmap(lambda size, batched, g: (g * jnp.nan, True))
    with pytest.raises(GradientError, match="another result under vmap"):
        check_grads(doubling(slope), (X[:3],), modes=["rev"], transforms=["vmap"])


def test_in_a_gradient_that_is_nan_only_in_the_narrow_dtype():
    function = doubling(lambda g: g * (jnp.nan if g.dtype == "float32" else 2))
    with pytest.raises(GradientError, match="non-finite"):
        check_grads(function, (X[:3],), modes=["rev"])
