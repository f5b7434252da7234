"""Ops through jax.export: lowered for every platform, stored, loaded and run on CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    assert_same,
    bound_samples,
    headline_first,
    quickly_compiled,
    with_gradients,
)

import jaxops
from jaxops.registry.draw import Draw

pytestmark = quickly_compiled


def round_trip(function, *types, platforms=("cpu", "cuda", "tpu")):
    with jaxops.runtime_checks(False):
        exported = jax.export.export(jax.jit(function), platforms=platforms)(*types)
        return jax.export.deserialize(exported.serialize())


@headline_first
def test_values_and_gradients_survive_export(op):
    for function, operands in bound_samples(op):
        run = with_gradients(function)
        assert_same(round_trip(run, *operands).call(*operands), jax.jit(run)(*operands), 1e-4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_cpu_strategies_stay_on_cpu(platform):
    def waves(x):
        return jaxops.sin(x) + jaxops.cos(x) + jaxops.rsqrt(x)

    text = round_trip(waves, jnp.ones(3, "float32"), platforms=[platform]).mlir_module()
    assert all(f"stablehlo.{name}" in text for name in ("sine", "cosine", "rsqrt"))
    assert "f64" not in text


BY_BATCH = {
    "take_along_axis": lambda x, i: jaxops.take_along_axis(x, i, 1),
    "one_label": lambda x, i: jaxops.take_along_axis(x, i[:, :1], 1),
    "take_across_the_batch": lambda x, i: jaxops.take_along_axis(x[:, :2], i - 1, 0),
    "block": lambda x, i: jaxops.set_value(x, np.s_[:, 1:3], x[:, :2]),
    "strided": lambda x, i: jaxops.set_value(x, np.s_[:, ::3], x[:, :2]),
    "window": lambda x, i: jaxops.set_value(x, np.s_[:, jax.ds(i[0, 0], 2)], 1),
    "columns": lambda x, i: jaxops.set_value(x, np.s_[:, i[0]], x[:, :2]),
    "first_row": lambda x, i: jaxops.set_value(x, 0, 1),
    "later_rows": lambda x, i: jaxops.set_value(x, np.s_[1:], 1),
    "mask": lambda x, i: jaxops.set_value(x, x > 0, 0),
    "repeat": lambda x, i: jaxops.repeat_interleave(x, 3, 1),
    "repeat_the_batch": lambda x, i: jaxops.repeat_interleave(x, 3, 0),
    "counts": lambda x, i: jaxops.repeat_interleave(x, [1, 0, 2, 1, 0], 1),
    "row_counts": jax.vmap(
        lambda x, i: jaxops.repeat_interleave(x[:2], i, output_size=3, mode="fill")
    ),
}


@pytest.mark.parametrize("function", BY_BATCH.values(), ids=BY_BATCH)
def test_the_batch_size_may_be_symbolic(function):
    draw, run = Draw(), with_gradients(function)
    types = jax.export.symbolic_args_specs((draw.values(1, 5), draw.indices(2, 1, 2)), "b, _")
    loaded = round_trip(run, *types)
    for batch in (1, 6):
        operands = draw.values(batch, 5), draw.indices(2, batch, 2)
        assert_same(loaded.call(*operands), jax.jit(run)(*operands), 1e-6)
