"""Values from Python and NumPy reach their dtype exactly, or are refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import every_op, quickly_compiled

import jaxops
from jaxops.registry.draw import Draw

pytestmark = quickly_compiled

WRITES = {
    "set_value": lambda x, v: jaxops.set_value(x, ..., v),
    "slice_scatter": lambda x, v: jaxops.slice_scatter(x, v, [0], [0], [1], [1]),
    "index_put": lambda x, v: jaxops.index_put(x, ([0],), v),
    "put_along_axis": lambda x, v: jaxops.put_along_axis(x, [0], v, 0),
    "index_add": lambda x, v: jaxops.index_add(x, [0], 0, v),
    "fill_value": lambda x, v: jaxops.index_select(x, [9], mode="fill", fill_value=v),
    "padding_value": lambda x, v: jaxops.diag(x, 1, v)[0, :1],
}
writes = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@writes
@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (np.array(123456789.0), "int32", 123456789),
        (np.float64(123456789.0), "int32", 123456789),
        (np.array([2**32 - 1]), "uint32", 2**32 - 1),
        (np.int64(2**40), "float32", 2.0**40),
        (np.array(1 + 2**-8 + 2**-40), "bfloat16", 1 + 2**-7),  # through float32 it would be 1
    ],
)
def test_a_host_value_is_cast_in_one_step(write, value, dtype, expected):
    with jax.enable_x64(False):
        assert write(jnp.zeros(1, dtype), value).tolist() == [expected]


@writes
@pytest.mark.parametrize(
    "value", [np.int64(300), np.array([300.0]), [np.nan], np.uint8(200), 2**70]
)
def test_a_host_value_that_does_not_fit_raises(write, value):
    with pytest.raises(OverflowError, match="does not fit int8"):
        write(jnp.zeros(1, "int8"), value)


def test_lists_of_huge_integers_keep_every_digit():
    with jax.enable_x64(True):
        huge = [2**63 + 1, 1]
        assert jaxops.set_value(jnp.zeros(2, "uint64"), ..., huge).tolist() == huge
        assert jaxops.set_value(jnp.zeros(2, "int64"), ..., [2**60 + 1, 0.5])[0] == 2**60 + 1
        assert jaxops.max(huge).tolist() == 2**63 + 1
        assert jaxops.max([1e300, 1]).tolist() == 1e300
        with pytest.raises(OverflowError, match="does not fit"):
            jaxops.max([2**63 + 1, -1])
    with jax.enable_x64(False), pytest.raises(OverflowError, match="jax_enable_x64"):
        jaxops.max(huge)


def test_float8_does_not_overflow_to_nan():
    with pytest.raises(OverflowError, match=r"holds 1000\.0, which does not fit float8_e4m3fn"):
        jaxops.set_value(jnp.zeros(1, jnp.float8_e4m3fn), 0, 1000.0)


@every_op
def test_a_masked_array_is_refused_in_every_place(op):
    for call in op.samples(Draw("float32" if "float32" in op.dtypes else "int32")):
        for at, operand in enumerate(call.operands):
            operands = call.operands
            operands[at] = np.ma.array(operand, mask=True)
            with pytest.raises(TypeError, match=f"{op.name}: .*masked array"):
                call.bind(op.function)(*operands)


@pytest.mark.parametrize(
    "call",
    [
        lambda masked: jaxops.min([masked, masked]),
        lambda masked: jaxops.min([1.0, np.ma.masked]),
        lambda masked: jaxops.min(np.ones((2, 2)), masked),
        lambda masked: jaxops.slice_scatter(np.ones((2, 2)), 0, [0, 1], masked, [1, 1], [1, 1]),
    ],
)
def test_a_masked_array_is_refused_in_a_list_or_as_an_attribute(call):
    with pytest.raises(TypeError, match="masked array"):
        call(np.ma.array([0, 1], mask=[0, 1]))


@pytest.mark.parametrize(
    ("index", "remedy"), [(np.array([True, False]), "flatnonzero"), (None, "randint")]
)
@pytest.mark.parametrize("op", [jaxops.index_select, jaxops.take_along_axis])
def test_a_mask_or_key_is_not_to_be_cast_to_an_index(op, index, remedy):
    with pytest.raises(TypeError, match=remedy) as raised:
        op(jnp.ones(2), jax.random.key(0) if index is None else jnp.asarray(index), 0)
    assert "astype" not in str(raised.value)
