"""Explicit sharding: an op states how its result is laid out and XLA partitions the inside."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AbstractMesh, PartitionSpec


def spec_of(array: Any) -> tuple[Any, ...]:
    """The explicit mesh axes of each of the array's axes; None where it is not split."""
    spec = tuple(jax.typeof(array).sharding.spec)
    return spec + (None,) * (jax.typeof(array).ndim - len(spec))


def first_use(*entries: Any) -> PartitionSpec:
    """A spec of `entries` in which a mesh axis splits only the first array axis that asks."""
    used: set[str] = set()
    kept = []
    for entry in entries:
        names = set(entry) if isinstance(entry, tuple) else {entry} - {None}
        kept.append(None if names & used else entry)
        used |= names
    return PartitionSpec(*kept)


def with_result_sharding(function: Callable[..., Any], out_sharding: Any, *args: Any) -> Any:
    """`function(*args)`; on a mesh with explicit axes, its result has `out_sharding`."""
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(args)]
    for mesh in (jax.sharding.get_abstract_mesh(), *meshes):
        if mesh.explicit_axes:
            with jax.sharding.use_abstract_mesh(mesh):
                automatic = jax.sharding.auto_axes(
                    function, axes=mesh.explicit_axes, out_sharding=out_sharding
                )
                return automatic(*args)
    return function(*args)


def sharded_like(function: Callable[..., Any], first: Any, *rest: Any) -> Any:
    """`function(first, *rest)`, laid out like `first`."""
    return with_result_sharding(function, PartitionSpec(*spec_of(first)), first, *rest)


def without_explicit_mesh() -> Any:
    """A context for tracing what `with_result_sharding` will run: a jaxpr keeps its mesh."""
    mesh = jax.sharding.get_abstract_mesh()
    return jax.sharding.use_abstract_mesh(AbstractMesh((), ()) if mesh.explicit_axes else mesh)
