"""PRNG keys as data."""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array


def is_key(dtype: Any) -> bool:
    return jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


def on_key_data(move: Callable[..., Array], *arrays: Any) -> Array:
    """`move(holds_keys, *arrays)`. Keys are moved as integers, one word of each at a time."""
    if not (arrays and is_key(arrays[0].dtype)):
        return move(False, *arrays)
    words = jax.tree.map(jax.random.key_data, arrays)
    moved = jax.vmap(lambda *words: move(True, *words), -1, -1)(*words)
    return jax.random.wrap_key_data(moved, impl=jax.random.key_impl(arrays[0]))
