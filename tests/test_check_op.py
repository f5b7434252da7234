"""check_op on other people's implementations."""

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops.testing import check_op


def test_it_finds_the_bfloat16_gradient_fault_of_jax_numpy():
    def take_along_axis(arr, indices, axis, broadcast=True):
        if not broadcast:
            sizes = enumerate(indices.shape)
            arr = arr[tuple(slice(None if a == axis % arr.ndim else n) for a, n in sizes)]
        return jnp.take_along_axis(arr, indices, axis)

    report = check_op("take_along_axis", take_along_axis, dtypes=["float32", "bfloat16"])
    assert report.dtypes["float32"].passed
    (failure,) = report.dtypes["bfloat16"].failures
    assert failure.startswith("gradient of take_along_axis")
    assert any("indices holds 3" in text for text in report.accepted_bad_calls)


@pytest.mark.parametrize(
    ("implementation", "finding"),
    [
        (lambda x: jaxops.sin(x).astype("float16"), "has dtype float16"),
        (lambda x: jaxops.sin(x)[None], "has shape"),
        (lambda x: jaxops.sin(x) * 1.0001, "differs from NumPy"),
        (lambda x: jax.lax.stop_gradient(jaxops.sin(x)), "gradient of sin"),
        (lambda x: jaxops.sin(x.tolist()).astype(x.dtype), "jitted value"),
    ],
)
def test_each_kind_of_fault_is_named(implementation, finding):
    report = check_op("sin", implementation, dtypes="float32")
    assert not report
    assert finding in repr(report)
