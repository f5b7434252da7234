"""The verdict does not depend on scale, size, dtype or seed."""

import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checker_rules import normal, with_slope, with_vjp
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxops.testing import GradientError, check_grads

seeded = settings(max_examples=8, derandomize=True, deadline=None, database=None)
scales = st.integers(-6, 6).map(lambda exponent: 10.0**exponent)
seeds = st.integers(0, 2**32 - 1)


@seeded
@given(
    inner=scales,
    outer=scales,
    size=st.sampled_from([1, 7, 3000]),
    dtype=st.sampled_from(["bfloat16", "float32", "float64", "complex64"]),
    summed=st.booleans(),
    seed=seeds,
)
def test_one_entry_off_by_a_percent_changes_the_verdict(inner, outer, size, dtype, summed, seed):
    def check(error):
        wave = with_slope(jnp.sin, lambda y: jnp.cos(y).at[seed % size].mul(1 + error))

        def f(x):
            y = outer * wave(x / inner)
            return y.sum() if summed else y

        x = inner * jnp.tanh(normal(size, dtype, seed).real).astype(dtype)
        return check_grads(f, (x,), modes="rev", seed=seed, transforms=())

    with jax.enable_x64(dtype == "float64"):
        assert check(0.0).failure is None
        with pytest.raises(GradientError):
            check(0.01)


@seeded
@given(rows=st.sampled_from([1, 5, 300]), columns=st.sampled_from([1, 4, 300]), seed=seeds)
def test_the_wrong_entry_of_a_matrix_is_the_one_named(rows, columns, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, columns)).astype("float32")
    i, j = rng.integers(rows), rng.integers(columns)
    wrong = matrix.copy()
    wrong[i, j] += 0.01
    f = with_vjp(lambda x: matrix @ x, lambda x, g: g @ wrong)
    with pytest.raises(GradientError, match=rf"d out\[{i}\] / d args\[0\]\[{j}\]"):
        check_grads(f, (normal(columns),), modes="rev", seed=seed, transforms=())


def test_a_seed_gives_the_same_report_every_time():
    def comparisons(seed):
        return check_grads(jnp.tanh, (normal(300),), seed=seed, transforms=()).comparisons

    assert comparisons(1) == comparisons(1) != comparisons(2)


@pytest.mark.slow
def test_host_memory_is_linear_in_the_size():
    def peak(size):
        tracemalloc.start()
        check_grads(jnp.tanh, (normal(size),))
        _, highest = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return highest / size

    assert peak(10**6) < 1.1 * peak(10**5)


@pytest.mark.slow
def test_one_wrong_entry_in_a_million_is_found():
    f = with_vjp(lambda x: jnp.sin(x).sum(), lambda x, g: g * jnp.cos(x).at[654_321].mul(1.1))
    with pytest.raises(GradientError, match=r"args\[0\]\[654321\]"):
        check_grads(f, (normal(10**6),), modes="rev")
