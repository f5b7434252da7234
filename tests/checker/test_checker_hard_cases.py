"""Cases on which a fixed step and a fixed tolerance give the wrong verdict."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checker_rules import normal, with_slope
from jax import test_util

from jaxops.testing import GradientError, check_grads

ALL_NAN = (lambda x: x * jnp.nan, (normal(3),), 1)
SMALL_WRONG_SIGN = (
    with_slope(lambda x: 1e-4 * jnp.sin(x), lambda x: -1e-4 * jnp.cos(x)),
    (normal(3),),
    1,
)
THREE_FOR_TWO = (with_slope(lambda x: 2 * x, lambda x: 3.0), (normal(1000),), 1, ("fwd",))


@pytest.mark.parametrize(
    ("call", "kind"),
    [(ALL_NAN, "non-finite"), (SMALL_WRONG_SIGN, "mismatch"), (THREE_FOR_TWO, "mismatch")],
)
def test_fails_what_jax_passes(call, kind):
    test_util.check_grads(*call)
    with pytest.raises(GradientError) as caught:
        check_grads(*call)
    assert caught.value.kind == kind


@pytest.mark.parametrize(
    "x", [normal(3, "float16"), normal(3, "bfloat16"), jnp.array([1000, 2000], "float32")]
)
def test_passes_the_sines_that_jax_fails(x):
    with pytest.raises(AssertionError):
        test_util.check_grads(jnp.sin, (x,), 1)
    assert check_grads(jnp.sin, (x,)).max_error <= jnp.finfo(x.dtype).eps


def test_takes_an_integer_index_argument():
    assert check_grads(lambda x, i: x[i], (normal(4), jnp.array([0, 3, 3]))).max_error < 1e-6


@pytest.mark.parametrize("indices", [np.zeros(1000, int), jnp.arange(1000) % 2])
def test_a_bfloat16_gather_must_accumulate_in_float32(indices):
    def plain(x, i):
        return jnp.take_along_axis(x, i, 0)

    def careful(x, i):
        return plain(x.astype("float32"), i).astype(x.dtype)

    args = (normal(3, "bfloat16"), indices)
    with pytest.raises(GradientError, match="lost accumulation"):
        check_grads(plain, args, transforms=())
    assert check_grads(careful, args, transforms=()).max_error < 2**-8


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (jnp.abs, [1.0, 0.0]),
        (jnp.max, [2.0, 1.0, 2.0]),
        (jnp.floor, [0.5, 3.0]),
        (lambda x: x * x + 1e-4 * jax.nn.relu(x - 1), [1.0]),
        (lambda x: jax.nn.relu(x).sum(), np.arange(-500.0, 500.0)),
    ],
)
def test_a_kink_is_reported_as_one(f, x):
    with pytest.raises(GradientError, match="kink") as caught:
        check_grads(f, (jnp.array(x, "float32"),), transforms=())
    assert caught.value.kind == "kink"


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (jnp.max, [1.0, 1.0000001]),
        (jnp.abs, [1e-20, -1.0]),
        (lambda x: x * jnp.abs(x), [0.0]),
        (lambda x: x**3, [0.0, 0.0]),
        (lambda x: 1 - jnp.cos(x), [1e-7, 2e-6]),
        (lambda x: jax.nn.softmax(x).sum(), [0.1, 0.7, -1.2]),
        (lambda x: x % 1, [1e5 + 0.25]),
        (jnp.log, [1e-30, 1.0, 1e30]),
        (jnp.tanh, [7.0, 9.0, 18.0]),
    ],
)
def test_an_awkward_but_smooth_point_passes(f, x):
    assert check_grads(f, (jnp.array(x, "float32"),), transforms=()).failure is None


@pytest.mark.parametrize(
    ("f", "x", "message"),
    [
        (jnp.sin, [jnp.inf], r"args\[0\]\[0\] is inf"),
        (jnp.log, [1.0, -1.0], r"out\[1\] is nan"),
        (lambda x: x**2.5, [0.0], "arbitrarily close"),
    ],
)
def test_a_non_finite_value_is_reported_as_one(f, x, message):
    with pytest.raises(GradientError, match=message) as caught:
        check_grads(f, (jnp.array(x, "float32"),), transforms=())
    assert caught.value.kind == "non-finite"
