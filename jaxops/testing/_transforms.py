"""An op and its derivative under vmap, sharding and export, against a plain jitted call."""

from collections.abc import Callable, Sequence
from typing import Any
from unittest import SkipTest

import jax
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.values import coarsest_epsilon, is_inexact, relative_error

Function = Callable[..., Any]
_MOST_DEVICES = 4


def with_derivative(function: Function, modes: Sequence[str]) -> Function:
    """A function that gives the results, and a fixed mix of derivatives in one of the modes."""

    def seeds(arrays: Sequence[Any]) -> list[Any]:
        return [Draw(x.dtype).values(*x.shape) for x in arrays]

    def run(*operands: Any) -> dict[str, Any]:
        places = [k for k, x in enumerate(operands) if is_inexact(x)]

        def of_floats(*floats: Any) -> tuple[list[Any], Any]:
            given = dict(zip(places, floats, strict=True))
            result = function(*(given.get(*x) for x in enumerate(operands)))
            return list(filter(is_inexact, jax.tree.leaves(result))), result

        floats = [operands[k] for k in places]
        if not modes or not floats:
            return {"value": function(*operands)}
        if "rev" not in modes:
            _, tangents, result = jax.jvp(of_floats, floats, seeds(floats), has_aux=True)
            return {"value": result, "tangent": tangents}
        outputs, pull_back, result = jax.vjp(of_floats, *floats, has_aux=True)
        return {"value": result, "gradient": pull_back(seeds(outputs))}

    return run


def _require_same(found: Any, expected: Any, epsilons: float, how: str = "") -> None:
    for part in sorted(expected, reverse=True):  # the value first
        for one, other in zip(*map(jax.tree.leaves, (found[part], expected[part])), strict=True):
            if (one.shape, one.dtype) != (other.shape, other.dtype):
                types = [jax.typeof(x).str_short() for x in (one, other)]
                raise AssertionError(
                    f"{how}the {part} is {types[0]}, but {types[1]} in a plain call"
                )
            error, allowed = relative_error(one, other), epsilons * coarsest_epsilon(other)
            if not error <= allowed:
                raise AssertionError(
                    f"{how}the {part} differs from a plain call's by {error:.2g} (> {allowed:.2g})"
                )


def _batch(run: Function, operands: Sequence[Any], size: int) -> tuple[list[np.ndarray], Any]:
    """Operands that differ from row to row, and the stacked results of a plain call on each."""

    def row(k: int) -> list[np.ndarray]:
        # Shrinking a whole array keeps it sorted, symmetric, positive or inside (-1, 1).
        return [(x * (1 - k / 16)).astype(x.dtype) if is_inexact(x) else x for x in operands]

    rows, plain = [row(k) for k in range(size)], jax.jit(run)
    return jax.tree.map(_stacked, *rows), jax.tree.map(_stacked, *(plain(*x) for x in rows))


def _stacked(*arrays: Any) -> np.ndarray:
    return np.stack(arrays)


def require_same_under_vmap(run: Function, operands: Sequence[Any], epsilons: float) -> None:
    stacked, expected = _batch(run, operands, 3)
    last = [np.moveaxis(x, 0, -1) for x in stacked]  # a batching rule must mind the axis
    _require_same(jax.jit(jax.vmap(run, -1))(*last), expected, epsilons)


def require_same_when_sharded(run: Function, operands: Sequence[Any], epsilons: float) -> None:
    """A batch of calls, split over devices by XLA and by `shard_map`."""
    (default,) = jax.device_put(0).devices()
    devices = jax.devices(default.platform)[:_MOST_DEVICES]
    if len(devices) == 1:
        raise SkipTest("it needs two devices; for CPUs, set JAX_NUM_CPU_DEVICES=4")
    mesh = jax.make_mesh(
        (len(devices),), ("batch",), (jax.sharding.AxisType.Auto,), devices=devices
    )
    stacked, expected = _batch(run, operands, len(devices))
    rows = jax.P("batch")
    sharded = jax.device_put(stacked, jax.NamedSharding(mesh, rows))
    _require_same(jax.jit(jax.vmap(run))(*sharded), expected, epsilons, "split by XLA, ")
    # Kernels seldom declare over which mesh axes their results vary.
    manual = jax.shard_map(jax.vmap(run), mesh=mesh, in_specs=rows, out_specs=rows, check_vma=False)
    _require_same(jax.jit(manual)(*sharded), expected, epsilons, "under shard_map, ")


def require_same_when_exported(run: Function, operands: Sequence[Any], epsilons: float) -> None:
    with jaxops.runtime_checks(False):  # which any op of jaxops inside it needs
        exported = jax.export.export(jax.jit(run))(*operands)
    _require_same(exported.call(*operands), jax.jit(run)(*operands), epsilons)
