"""The result of an op that picks elements along an axis."""

from typing import NamedTuple

import jax
from jax import Array


class Picked(NamedTuple):
    """Elements, and where along the axis they were."""

    values: Array
    indices: Array


# Exported programs hold this name, so it must not change.
jax.export.register_namedtuple_serialization(Picked, serialized_name="jaxops.Picked")
