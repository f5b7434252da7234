"""No right function raises an alarm. checker_scoreboard.py runs the whole grid."""

import jax
import jax.numpy as jnp
import pytest
from checker_right_functions import DTYPES, RIGHT_FUNCTIONS, scales_for

from jaxops.testing import check_grads

BY_NAME = {right.name: right for right in RIGHT_FUNCTIONS}


def cases():
    """Every function in two dtypes, at scales that rotate; the default run takes a few."""
    for i, right in enumerate(RIGHT_FUNCTIONS):
        for turn in (0, 1):
            dtype = DTYPES[(i + 2 * turn) % len(DTYPES)]
            scale = scales_for(dtype)[(i + 3 * turn) % 5]
            is_quick = turn == 0 and i % 13 == 0
            yield pytest.param(right.name, dtype, scale, marks=[] if is_quick else pytest.mark.slow)


# Saturated: the entries of the Jacobian span hundreds of orders of magnitude.
SATURATED = ("nn.softmax", "nn.log_softmax", "scipy.stats.logistic.cdf")


@pytest.mark.parametrize(
    ("name", "dtype", "scale"), [*cases(), *((name, "float32", 1e3) for name in SATURATED)]
)
def test_no_false_alarm(name, dtype, scale):
    with jax.enable_x64(dtype == "float64"):
        f, args = BY_NAME[name].at(dtype, scale)
        assert args[0].dtype == jnp.dtype(dtype)
        assert check_grads(f, args).comparisons
