"""The same calls on jaxops and on the real Paddle. `-rP` shows how many each op got."""

import dataclasses
import math

import jax
import numpy as np
import pytest
from parity_cases import Case, cases
from parity_differences import DIFFERENCES
from parity_edges import EDGES
from parity_jaxops import jaxops_outcome
from parity_paddle import Paddle
from parity_review import review

import jaxops
from jaxops import registry
from jaxops.registry.draw import Draw
from jaxops.registry.record import Call

pytestmark = pytest.mark.peers

LEAST_COMPARED = 1600  # random calls to which both libraries give a result


@pytest.fixture(scope="module")
def paddle(tmp_path_factory):
    running = Paddle(tmp_path_factory.mktemp("paddle") / "log")
    yield running
    running.close()


@pytest.fixture(autouse=True)
def _with_64_bits():
    with jax.enable_x64(True):
        yield


def test_paddle_is_the_version_that_the_docs_describe(paddle):
    assert paddle.version == "3.3.1"


@pytest.mark.parametrize("op", registry.OPS.values(), ids=registry.OPS)
def test_the_listed_differences_occur_and_no_others(op, paddle):
    found = review(cases(op), paddle)
    print(op.name, dict(found.counts))
    assert not found.faults, "\n".join(found.faults)
    assert found.occurred == {d.name for d in DIFFERENCES if op.name in d.ops.split()}
    assert found.counts["random compared"] >= math.ceil(LEAST_COMPARED / len(registry.OPS))


def test_a_singular_matrix_spoils_its_neighbours_gradient_only_in_paddle(paddle):
    """Finite differences cannot settle this, since the singular matrix makes the loss infinite."""
    op, spoiled = registry.find("slogdet"), EDGES["slogdet"][0]
    regular = Call(np.stack([np.eye(2), spoiled.args[0][1]]))
    expected = paddle.outcome(Case(op, regular, 0)).gradients[0][1]
    np.testing.assert_allclose(jaxops_outcome(Case(op, spoiled, 0)).gradients[0][1], expected)
    assert not np.allclose(paddle.outcome(Case(op, spoiled, 0)).gradients[0][1], expected)


def _with_scaled_gradient(y):
    return y + 1e-4 * (y - jax.lax.stop_gradient(y))


@pytest.mark.parametrize(
    ("index", "spoil", "message"),
    [
        (1, lambda y: y * 1.0001, "'value'"),
        (1, lambda y: y[None], "'shape'"),
        (1, lambda y: y.astype("float32"), "'dtype'"),
        (1, _with_scaled_gradient, "'gradient'"),
        (-1, _with_scaled_gradient, "finite differences"),  # a listed difference must not hide it
    ],
)
def test_a_planted_fault_is_found(index, spoil, message, paddle):
    def index_select(x, index):
        return spoil(jaxops.index_select(x, index))

    op = dataclasses.replace(registry.find("index_select"), function=index_select)
    call = Call(Draw("float64").values(3, 2), np.array([index]))
    (fault,) = review([Case(op, call, 0)], paddle).faults
    assert message in fault


def test_a_call_past_its_time_limit_is_stopped(paddle):
    op = registry.find("svdvals")
    slow = Call(Draw("float32").values(4000, 4000))
    assert paddle.outcome(Case(op, slow, 0), seconds=1).error == "hang"
    assert paddle.outcome(Case(op, Call(np.eye(2)), 0)).results[0].tolist() == [1, 1]


def test_a_missing_paddle_is_a_failure(tmp_path, monkeypatch):
    (tmp_path / "paddle.py").write_text("raise ModuleNotFoundError('No module named paddle')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(RuntimeError, match=r"(?s)paddle extra.*No module named paddle"):
        Paddle(tmp_path / "log")
