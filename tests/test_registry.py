"""The registry covers the public ops, and each op does what its record says."""

import inspect
from dataclasses import replace

import jax
import jax.numpy as jnp
import pytest
from support import COMMON_DTYPES, every_op, headline_first, quickly_compiled

import jaxops
from jaxops import _dtypes, registry
from jaxops.registry.draw import Draw
from jaxops.registry.record import precision_for
from jaxops.testing import check_op

pytestmark = quickly_compiled


def test_every_public_op_has_a_record():
    public = {
        name: getattr(module, name) for module in (jaxops, jaxops.linalg) for name in module.__all__
    }
    functions = {name: value for name, value in public.items() if inspect.isfunction(value)}
    del (
        functions["implementation"],
        functions["runtime_checks"],
        functions["set_runtime_checks"],
        functions["supported_dtypes"],
    )
    assert {*functions} == {*registry.OPS, *registry.ALIASES}
    assert all(registry.find(name).function is value for name, value in functions.items())


@every_op
def test_records_are_complete(op):
    assert op.errors
    assert op.workloads
    assert ">>>" in op.function.__doc__
    assert jaxops.supported_dtypes(op.name) in (op.dtypes, op.dtypes + _dtypes.STORAGE)


def test_the_table_is_in_order():
    names = [line.split("|")[1].strip() for line in registry.dtype_table().splitlines()[2:]]
    assert names == sorted(registry.OPS)


@every_op
def test_float32_values_and_gradients(op):
    report = check_op(op.name, dtypes="float32" if "float32" in op.dtypes else "int32", seed=1)
    assert report, report


@headline_first
def test_values_in_other_kinds_of_dtype(op, monkeypatch):
    monkeypatch.setitem(registry.OPS, op.name, replace(op, large_samples=None))
    dtypes = [dtype for dtype in ("uint8", "bfloat16", "complex128") if dtype in op.dtypes]
    report = check_op(op.name, dtypes=dtypes, modes=())
    assert report, report


@pytest.mark.slow
@every_op
def test_every_implementation_in_the_rarer_dtypes(op):
    report = check_op(op.name, dtypes=[x for x in op.dtypes if x not in COMMON_DTYPES])
    assert report, report


@every_op
def test_samples_really_have_the_listed_dtype(op):
    for dtype in op.dtypes:
        with precision_for(jnp.dtype(dtype)):
            for call in op.samples(Draw(dtype)):
                given = [jax.typeof(x).dtype.name for x in call.operands]
                assert dtype in (*given, call.kwargs.get("dtype"), str(call.args[-1]))


@every_op
def test_unlisted_dtypes_are_refused(op):
    for dtype in sorted({*_dtypes.ALL} - {*op.dtypes}):
        call = next(iter(op.samples(Draw(dtype))))
        with precision_for(jnp.dtype(dtype)), pytest.raises(TypeError, match=f"{op.name}: .*dtype"):
            op.function(*call.args, **call.kwargs)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'index_add'"):
        jaxops.supported_dtypes("indexadd")
