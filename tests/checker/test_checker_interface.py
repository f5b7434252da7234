"""The calls that check_grads takes and refuses, and what it reports."""

from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from checker_rules import normal, with_slope, with_vjp
from support import quickly_compiled

from jaxops.testing import GradientError, check_grads

pytestmark = quickly_compiled

X = normal(3)
ONE_PERCENT_OFF = with_slope(jnp.sin, lambda x: 1.01 * jnp.cos(x))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        pytest.param(lambda a, b: a * b, (2.0, 1j), id="Python scalars"),
        pytest.param(lambda a, x: a * x, (2.0, normal(2, "float16")), id="weak scalar"),
        pytest.param(lambda xs: jnp.prod(jnp.array(xs)), [[1.0, 2.0, 3.0]], id="list"),
        pytest.param(lambda x: x.at[0].mul(x[1]), (np.array([1.5, 2.5]),), id="NumPy"),
        pytest.param(
            lambda p, mask, axis, _: {"sum": (p["w"] * mask).sum(axis), "at": p["w"].argmax()},
            ({"w": X, "steps": 3}, np.array([True, False, True]), 0, "text"),
            id="pytrees, integers and bools",
        ),
        pytest.param(lambda z: (abs(z), z.conj()), (normal(2, "complex64"),), id="complex"),
        pytest.param(lambda x, y: x.sum() * y, (np.zeros((0, 2)), X), id="one empty"),
        pytest.param(jax.jit(jnp.sin, donate_argnums=0), (normal(3),), id="donating"),
    ],
)
def test_kinds_of_argument(f, args):
    report = check_grads(f, args)
    assert report.transforms == ["jit", "vmap"]
    assert report.comparisons
    assert report.max_error < 1e-3


def test_empty_arrays_leave_only_the_types_to_check():
    assert check_grads(jnp.sin, (np.zeros(0),), 2).max_error == 0
    with pytest.raises(GradientError, match="dtype"):
        check_grads(with_vjp(jnp.sin, lambda x, g: g.astype("float16")), (X[:0],), modes="rev")


def test_every_mode_is_checked_at_every_order():
    report = check_grads(jnp.sin, (X,), 2, ("lin", "rev"), transforms=())
    subjects = ["f", "jax.linearize of f", "reverse mode of f"]
    expected = {(subject, mode) for subject in subjects for mode in ("lin", "rev")}
    assert {(c.subject, c.mode) for c in report.comparisons} == expected


def test_argnums_selects_what_is_differentiated():
    def f(x, y):
        return ONE_PERCENT_OFF(x) * y

    report = check_grads(f, (X, X), argnums=-1, transforms=())
    assert {comparison.argument for comparison in report.comparisons} == {"args[1]"}
    with pytest.raises(GradientError, match=r"wrong for args\[0\]"):
        check_grads(f, (X, X), argnums=(0,), transforms=())


@pytest.mark.parametrize("given", [{"rtol": 0.02}, {"atol": {np.float32: 0.05}, "eps": 1e-3}])
def test_given_tolerances_widen_the_measured_ones(given):
    report = check_grads(ONE_PERCENT_OFF, (X,), transforms=(), **given)
    assert report.failure is None


def test_max_error_is_the_relative_error():
    report = check_grads(ONE_PERCENT_OFF, (X,), rtol=0.02, transforms=())
    assert report.max_error == pytest.approx(0.01, rel=0.02)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"f": 3}, TypeError, "f must be callable"),
        ({"args": X}, TypeError, r"write \(x,\)"),
        ({"args": (3,)}, ValueError, "arguments hold no floating-point"),
        ({"f": jnp.argmax}, ValueError, "results of f hold no floating-point"),
        ({"args": (np.broadcast_to(1.0, 10**10),)}, ValueError, "limit of 16,777,216"),
        ({"args": ([1.0] * 3000,)}, ValueError, "2,048 arrays"),
        ({"order": 0}, ValueError, "order must be from 1 to 6"),
        ({"order": 10**9}, ValueError, "order must be from 1 to 6"),
        ({"order": 1.5}, TypeError, "order must be an integer"),
        ({"modes": ()}, ValueError, "modes is empty"),
        ({"modes": ("forward",)}, ValueError, "got 'forward'"),
        ({"transforms": ("pmap",)}, ValueError, "got 'pmap'"),
        ({"transforms": None}, TypeError, "transforms must be a sequence"),
        ({"argnums": 1}, ValueError, "argnums must be from -1 to 0"),
        ({"atol": float("nan")}, ValueError, "atol must be finite"),
        ({"rtol": "big"}, TypeError, "rtol must be a number"),
        ({"eps": -1}, ValueError, "eps must be finite and not negative"),
        ({"seed": -1}, ValueError, "seed must be at least 0"),
    ],
)
def test_bad_input_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        check_grads(**{"f": jnp.sin, "args": (X,), **changes})


def test_traced_arguments_are_refused():
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda x: check_grads(jnp.sin, (x,)))(X)


def test_an_error_in_f_itself_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        check_grads(lambda x: x * (1 / 0), (X,))


@pytest.mark.parametrize("shape", [(3, 4), (50, 100)])
def test_a_failure_names_the_entry_and_both_values(shape):
    def rule(p, g):
        return {"w": (2 * g).at[2, 1].mul(1.5)}

    wrong = with_vjp(lambda p: 2 * p["w"], rule)
    with pytest.raises(AssertionError) as caught:
        check_grads(wrong, ({"w": normal(shape)},), modes="rev", transforms=())
    assert "d out[2, 1] / d args[0]['w'][2, 1]" in str(caught.value)
    assert "the rule gives 3, differences give 2 " in str(caught.value)
    assert caught.value.cause is None


def test_the_picture_is_bounded_escaped_and_shows_one_wrong_entry():
    key = "<script>&"
    wrong = with_slope(jnp.sin, lambda x: jnp.cos(x).at[77].mul(2))

    def f(p):
        return wrong(p[key])

    f.__name__ = "<b>"
    with pytest.raises(GradientError) as caught:
        check_grads(f, ({key: normal(200)},), transforms=())
    html = caught.value.report._repr_html_()
    page = ElementTree.fromstring(html)
    assert len(html) < 20_000
    assert not page.findall(".//script") + page.findall(".//b")
    assert key in page.find("pre").text
    assert page.find(".//path[@fill='#b2182b']").get("d").count("M") == 1


@pytest.mark.parametrize(("chosen", "expected"), [(None, "highest"), ("bfloat16", "bfloat16")])
def test_an_accelerator_multiplies_in_full_unless_told_otherwise(chosen, expected, monkeypatch):
    seen = set()

    def f(x):
        seen.add(jax.default_matmul_precision.value)
        return 2 * x

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with jax.default_matmul_precision(chosen):
        check_grads(f, (1.0,))
        assert jax.default_matmul_precision.value == chosen
    assert seen == {expected}
