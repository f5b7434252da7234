"""A run-time check that fails through a call into Python."""

import logging
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from grads._core.check import Check
from grads._core.integers import within
from grads._core.kernel import HostCall


def report(check: Check, values: Array, partitioned: bool, can_raise: bool) -> Array:
    """Raise or log a value that fails the check; give whether there is one."""
    least, most = values.min(), values.max()
    suspect = jnp.where(within(least, check.low, check.high), most, least)

    def tell(_: Any, value: Any) -> None:
        if check.alone or not can_raise:
            logging.getLogger("jaxops").error(check.describe(value))
        if check.raises:
            raise check.error(check.describe(value))

    failed = ~within(suspect, check.low, check.high)
    return lax.cond(failed, HostCall(tell), lambda flag, _: [flag], failed, suspect)[0]
