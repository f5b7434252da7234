"""Paddle's ways to spell a call: aliases, argument orders, explicit defaults and `name`."""

import inspect
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import quickly_compiled

import jaxops
from jaxops import registry
from jaxops._checks import signature as _signature

pytestmark = quickly_compiled

NAMES = {
    **vars(jaxops),
    "np": np,
    "jnp": jnp,
    "jit": jax.jit,
    "x": np.arange(6.0, dtype="float32").reshape(2, 3),
    "i": np.array([0]),
    "v": np.ones((2, 1), "float32"),
}
COLUMN, ADDED = [[0], [3]], [[1, 1, 2], [4, 4, 5]]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("index_select(x, 1, jnp.array([0]))", COLUMN),
        ("index_select(x, np.int64(1), [0])", COLUMN),
        ("index_select(x, 1, index=i)", COLUMN),
        ("index_select(input=x, dim=1, index=i)", COLUMN),
        ("index_select(x, i, 1, 'mine', out=None)", COLUMN),
        ("index_select(x, 1, jnp.array(0)).ravel()", [0, 3]),
        ("index_select(x, 1, 0).ravel()", [3, 4, 5]),
        ("index_select(x, 1, dim=0).ravel()", [3, 4, 5]),
        ("index_select(x, 1).ravel()", [3, 4, 5]),
        ("jit(index_select, static_argnums=1)(x, 1, i)", COLUMN),
        ("jit(index_select, static_argnames=('dim', 'name'))(x, i, dim=1, name='n')", COLUMN),
        ("index_add(x, 1, i, v)", ADDED),
        ("index_add(x, 1, i, v / 2, 2)", ADDED),
        ("index_add(x, 1, index=i, source=v)", ADDED),
        ("take_along_axis(input=x, indices=[[0], [0]], dim=1)", COLUMN),
        ("expand([1, 2], 2, -1)", [[1, 2], [1, 2]]),
        ("expand(1, 2, 'mine')", [1, 1]),
        ("broadcast_to(input=1, size=[2])", [1, 1]),
        ("linspace(0, end=1, steps=3, device=None, requires_grad=False)", [0, 0.5, 1]),
        ("arange(2, size=2, pin_memory=False)", [0, 1]),
        ("linalg.solve(A=[[2.0]], B=[4.0])", [2]),
        ("bitwise_and(6, 3, None, 'mine')", 2),
        ("logical_or(input=False, other=True)", True),
        ("amax(x, dim=1)", [2, 5]),
        ("var(x, 1, None, correction=1)", [1, 1]),
        ("var([0, 2], unbiased=False, correction=1)", 1),
        ("std(x, dim=1, unbiased=None)", [1, 1]),
        ("repeat_interleave([7], 2, output_size=-1)", [7, 7]),
    ],
)
def test_accepted(call, expected):
    assert eval(call, NAMES).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("index_select(x, i, axis=1, dim=1)", "both axis and dim"),
        ("index_select(x, 1, i, dim=1)", "both axis and dim"),
        ("index_select(x, jnp.array(1), i)", "cannot tell the index from the axis"),
        ("take_along_axis(x, 1, [[0], [0]])", "axis must be an integer"),
        ("put_along_axis(x, 1, [[0], [0]], 0)", "indices"),
        ("sin(x, input=x)", "both x and input"),
        ("sin(x, 'mine', name='mine')", "both name and name"),
        ("sin(x, x)", "name must be a string"),
        ("sin(x, None, None)", "up to 2 arguments"),
        ("sin(x, dim=0)", "unknown keyword 'dim'"),
        ("amax(x, keepdims=True)", "Did you mean 'keepdim'"),
        ("max(x, dim=1)", "also returns indices"),
        ("min(x, other=x)", "compares two arrays"),
        ("sin(x, out=x)", "immutable"),
        ("bitwise_not(i, i)", "immutable"),
        ("arange(3, device='cpu')", "jax.device_put"),
        ("arange(3, pin_memory=True)", "pinned_host"),
        ("linspace(0, 1, 3, requires_grad=True)", "jax.grad"),
    ],
)
def test_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=f"^{call.partition('(')[0]}: .*{message}"):
        eval(call, NAMES)


def test_a_name_shows_in_the_program():
    lowered = jax.jit(lambda x: jaxops.sin(x, name="rotary")).lower(1.0)
    assert "rotary" in lowered.as_text(debug_info=True)


def test_a_name_shows_in_an_error_and_ends_with_the_call():
    with pytest.raises(IndexError, match=r"^index_select: .* \(name='embedding'\)$"):
        jaxops.index_select([1, 2], [5], name="embedding")
    assert _signature.CALL_NAME.get() is None


def test_a_message_gets_the_name_once(monkeypatch):
    monkeypatch.setattr(_signature, "DTYPES", {})

    @_signature.public_op(dtypes=())
    def failing():
        raise RuntimeError(_signature.with_call_name("failed"))

    with pytest.raises(RuntimeError, match=r"^failed \(name='mine'\)$"):
        failing(name="mine")


@pytest.mark.parametrize("op", registry.OPS.values(), ids=registry.OPS)
def test_every_op_shows_its_own_parameters(op):
    own = dict(inspect.signature(op.function.__wrapped__).parameters)
    shown = inspect.signature(op.function).parameters
    if op.name == "norm":  # Paddle takes its `dtype` by position, after `out`
        own["dtype"] = own["dtype"].replace(kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    listed = [p for p in shown.values() if p.name not in ("out", "name", "aliases")]
    assert listed == [*own.values()]
    assert shown["name"].default is None


def test_supported_dtypes_takes_every_name_and_needs_no_registry():
    code = (
        "import sys; from jaxops import supported_dtypes as of\n"
        "assert of('inverse') == of('linalg.inv') == of('inv') != of('max')\n"
        "print('jaxops.registry' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
