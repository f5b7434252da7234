"""`check` reaches every implementation in the table, and `implementation` forces them."""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import on_cpu, quickly_compiled, with_gradients

import jaxops
from grads._core.jax_traits import LAPACK_CAN_DEADLOCK, REDUCE_DROPS_NAN
from grads._kernels import select
from jaxops import registry
from jaxops.registry.draw import Draw
from jaxops.testing import check_op

pytestmark = [on_cpu, quickly_compiled]

ENTRIES = [
    (kernel, name)
    for kernel, choices in select.TABLE.items()
    for name in ("reference", *(tuned.name for tuned in choices.tuned))
]


@functools.cache
def reaching_ops():
    """For each entry of the table, the first op and dtype whose large samples reach it."""
    found, run = {}, select.run

    def lower(op, dtype, name):
        def spy(kernel, *call):
            tuned = select.choose(kernel, *call)
            if call[0].cpu:  # else it is only traced for its types
                found.setdefault((kernel, tuned.name if tuned else "reference"), (op.name, dtype))
            return run(kernel, *call)

        with pytest.MonkeyPatch.context() as patch, jaxops.implementation(name):
            patch.setattr(select, "run", spy)
            with select.recording_offers() as offers:
                for call in op.large_samples(Draw(dtype)):
                    jax.jit(with_gradients(call.bind(op.function))).lower(*call.operands)
        return offers

    for op in filter(lambda op: op.large_samples, registry.OPS.values()):
        for dtype in ("float32", "int32") if op.name == "linspace" else ("float32",):
            for name in {name for _, name in lower(op, dtype, "reference") - found.keys()}:
                lower(op, dtype, name)
    return found


def is_offered_here(kernel, name):
    """Some releases need no workaround, or cannot do without one."""
    if kernel == "library_call":
        return (name == "xla") == LAPACK_CAN_DEADLOCK
    return not ((kernel, name) == ("extreme", "xla") and REDUCE_DROPS_NAN)


@pytest.mark.slow
def test_the_samples_reach_every_entry():
    assert {entry for entry in ENTRIES if is_offered_here(*entry)} <= reaching_ops().keys()


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "name"), [e for e in ENTRIES if is_offered_here(*e)])
def test_check_finds_a_fault_planted_in_each_entry(kernel, name, monkeypatch):
    def spoiled(function):
        def wrong(x):
            if x.dtype == bool:
                return ~x
            if kernel == "is_nonzero":  # its floats stand for bools
                return 1 - x
            # No scale would spoil the shift of a softmax, nor a count of 1 that is rounded.
            return x * 1.5 + 200 if jnp.issubdtype(x.dtype, jnp.inexact) else x - (1 << 20)

        return lambda *call: jax.tree.map(wrong, function(*call))

    op, dtype = reaching_ops()[kernel, name]
    choices = select.TABLE[kernel]
    if name == "reference":
        monkeypatch.setattr(choices, "reference", spoiled(choices.reference))
    else:
        tuned = [
            one._replace(function=spoiled(one.function)) if one.name == name else one
            for one in choices.tuned
        ]
        monkeypatch.setattr(choices, "tuned", tuned)
    # Without small samples, only the forced runs can find it.
    monkeypatch.setitem(registry.OPS, op, replace(registry.OPS[op], samples=lambda draw: ()))
    jax.clear_caches()
    report = check_op(op, dtypes=dtype)
    jax.clear_caches()
    assert report.dtypes[dtype].failures


def test_the_implementation_is_part_of_the_key_of_jit():
    std, x = jax.jit(jaxops.std), np.float32([1, 2, 4])
    tuned = std.lower(x).as_text()
    with jaxops.implementation("reference"):
        assert std.lower(x).as_text() != tuned
        traced = std.trace(x)
    assert std.lower(x).as_text() == tuned
    assert traced.lower().as_text() != tuned  # what counts is when the op was called


def test_an_unknown_implementation_is_refused():
    with pytest.raises(ValueError, match="name must be one of auto, reference"):
        jaxops.implementation("fast")
