"""A check inside compiled code, and the value of a result whose check failed."""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

_UNDER_VMAP = (
    ". Under vmap, cond runs both branches and while_loop runs finished rows on, so a value that "
    'they guard is checked all the same; there, pass mode="fill" or "drop", or clip the index'
)


@dataclass(frozen=True)
class Check:
    """Integers must lie in [low, high]. `message` has a place for the offending `{value}`."""

    low: int
    high: int
    error: type[Exception]
    message: str
    raises: bool = True
    alone: bool = False  # made by each shard of a `shard_map` for itself

    def describe(self, value: Any) -> str:
        return self.message.replace("{value}", str(value))

    def batched(self) -> "Check":
        return replace(self, message=self.message.removesuffix(_UNDER_VMAP) + _UNDER_VMAP)


def poison(dtype: np.dtype) -> np.ndarray:
    """The least plausible value of a dtype."""
    if jnp.issubdtype(dtype, jnp.integer):
        return np.array(jnp.iinfo(dtype).min or jnp.iinfo(dtype).max, dtype)
    return np.array(np.nan).astype(dtype)


def has_poison(dtype: np.dtype) -> bool:
    """Whether `poison` stands out. A bool or a short integer has no value that data lacks."""
    return jnp.issubdtype(dtype, jnp.inexact) or dtype.itemsize >= 4
