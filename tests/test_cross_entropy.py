"""cross_entropy where a plain log-softmax goes wrong."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import raises_at_run_time

import jaxops
from jaxops import registry
from jaxops.registry.draw import Draw

implementations = pytest.mark.parametrize("implementation", ["auto", "reference"])


def with_gradient(implementation, x, *args, **options):
    def total(x):
        loss = jaxops.cross_entropy(x, *args, **options)
        return loss.sum(), loss

    with jaxops.implementation(implementation):
        gradient, loss = jax.jit(jax.grad(total, has_aux=True))(x)
    return np.asarray(loss, float), np.asarray(gradient, float)


@implementations
@pytest.mark.parametrize(("dtype", "classes"), [("float16", 70000), ("float32", 2**20 + 1)])
def test_equal_logits_over_a_large_vocabulary(implementation, dtype, classes):
    loss, gradient = with_gradient(implementation, jnp.full((1, classes), 3, dtype), [classes - 1])
    np.testing.assert_allclose(loss, np.log(classes), rtol=jnp.finfo(dtype).eps)
    np.testing.assert_allclose(gradient[0, :-1], np.array(1 / classes, dtype), rtol=2e-7)


@implementations
@pytest.mark.parametrize("soft", [False, True])
def test_confident_logits_keep_their_digits(implementation, soft):
    margins, label = np.array([5.0, 20, 80]), np.array([0, 1500, 2048])
    x = np.full((3, 2049), -np.inf, "float32")
    x[:, 7], x[range(3), label] = 0, margins
    given = np.eye(2049, dtype="float32")[label] if soft else label
    loss, gradient = with_gradient(implementation, x, given, reduction="none", soft_label=soft)
    np.testing.assert_allclose(loss.ravel(), np.log1p(np.exp(-margins)), rtol=5e-7)
    expected = np.zeros(x.shape)
    expected[:, 7] = 1 / (1 + np.exp(margins))
    expected[range(3), label] = -expected[:, 7]
    np.testing.assert_allclose(gradient, expected, rtol=5e-7)


@pytest.mark.parametrize(
    "options", [{}, {"label_smoothing": 0.1, "weight": [1, 2, 3]}, {"use_softmax": False}], ids=str
)
def test_an_ignored_row_passes_nothing_to_any_order(options):
    x = jnp.array([[0.2, 0.3, 0.5], [np.nan, 0, np.inf], [-np.inf] * 3], "float32")

    def derivatives(x, label):
        def loss(x):
            return jaxops.cross_entropy(x, label, **options)

        twice = jax.grad(lambda x: jnp.square(jax.grad(loss)(x)).sum())
        return loss(x), jax.grad(loss)(x), jax.jacfwd(loss)(x), twice(x)

    both = jax.jit(lambda x: (derivatives(x, [2, -100, -100]), derivatives(x[:1], [2])))
    (loss, *padded), (expected, *alone) = both(x)
    np.testing.assert_allclose(loss, expected, rtol=1e-6)
    for found, wanted in zip(padded, alone, strict=True):
        np.testing.assert_allclose(found, np.pad(wanted, [(0, 2), (0, 0)]), rtol=1e-5)


def test_a_mean_over_no_rows_is_zero():
    for x, label in ((np.ones((2, 3), "float32"), [-100, -100]), (np.ones((0, 3), "float32"), [])):
        loss, gradient = with_gradient("auto", x, label)
        assert loss == 0
        assert not gradient.any()


def test_a_nan_logit_spoils_its_row_alone():
    x = np.zeros((3, 2100), "float32")
    x[0, 3] = x[2, -1] = np.nan
    loss, gradient = with_gradient("auto", x, [0, 0, 0], reduction="none")
    assert np.isnan(loss).tolist() == np.isnan(gradient).all(1).tolist() == [True, False, True]


def test_a_label_out_of_range():
    x, label = jnp.zeros((2, 3)), jnp.array([0, 156], "uint8")  # -100, were it wrapped
    raises_at_run_time("label holds 156", jax.jit(jax.grad(jaxops.cross_entropy)), x, label)
    np.testing.assert_allclose(jaxops.cross_entropy(x, label, mode="drop"), np.log(3), rtol=1e-6)
    with jaxops.runtime_checks(False):
        assert np.isnan(jax.jit(jaxops.cross_entropy)(x, label))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_no_scratch_grows_with_the_vocabulary(dtype):
    types = jax.ShapeDtypeStruct((64, 128000), dtype), jax.ShapeDtypeStruct((64,), "int32")
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(jax.value_and_grad(jaxops.cross_entropy)).lower(*types).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 128000


@given(st.sampled_from([1, 16, 37, 1024, 2100]), st.floats(0, 60), st.integers(0, 2**16))
def test_properties_of_the_loss(classes, scale, seed):
    draw = Draw("float32", seed)
    x, label = np.round(draw.values(5, classes) * scale), draw.indices(classes, 5)  # with ties
    expected = registry.find("cross_entropy").reference(x.astype(float), label, reduction="none")
    found = jaxops.cross_entropy(x, label, reduction="none")
    np.testing.assert_allclose(found, expected, rtol=5e-7, atol=1e-15)
