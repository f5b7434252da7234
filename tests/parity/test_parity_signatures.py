"""Every parameter, default and alias in the real Paddle's signatures, tried on jaxops.

Run as a program, this file asks Paddle which spellings it accepts, and pickles its answers.
"""

import inspect
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from parity_outcome import as_list, function_of
from parity_paddle import answers_of

import jaxops
from jaxops import registry

pytestmark = pytest.mark.peers

X = np.array([[4, 1], [2, 3]], "float32")
WHOLE, INDEX = np.array([[1, 0], [1, 1]]), np.array([1])
# A value for each parameter that needs one, or whose default would hide a dropped argument.
VALUES = {
    **{"x": X, "arr": X, "y": X.T, "index": INDEX, "indices": WHOLE, "values": X.T, "axis": 1},
    **{"repeats": 2, "shape": [3, 2, 2], "start": 1, "end": 5, "stop": 5, "num": 3, "offset": 1},
    **{"value": X[:, :1], "axes": [1], "starts": [0], "ends": [1], "strides": [1]},
    **{"updates": X[:1], "mask": WHOLE > 0, "data": X, "segment_ids": np.array([0, 2])},
    **{"k": 2, "q": 0.25, "dim": 1, "sorted_sequence": np.sort(X)},
}
OWN_VALUES = {
    "bitwise": {"x": WHOLE, "y": WHOLE.T},
    "index_put": {"indices": (INDEX,), "value": X[:1]},
    "put_along_axis": {"indices": np.array([[1, 0], [0, 1]])},
    "bincount": {"x": WHOLE[0], "weights": X[0], "minlength": 3},
    "cross_entropy": {"input": X, "label": WHOLE[0], "weight": X[0], "axis": 0},
    "embedding": {"x": WHOLE, "weight": X, "padding_idx": 0},
    "index_fill": {"value": 7.0},
    "index_sample": {"index": WHOLE},
    "masked_fill": {"value": 7.0},
    "masked_scatter": {"value": X.T},
    "matrix_exp": {"x": X / 8},
    "nonzero": {"x": WHOLE},
    "one_hot": {"x": WHOLE, "num_classes": 3},
    "scatter": {"overwrite": False},
    "scatter_nd": {"index": INDEX[None], "shape": [3, 2]},
    "scatter_nd_add": {"index": INDEX[None]},
}
# PyTorch's forms, which Paddle's signatures do not show.
OTHER_FORMS = {
    "gather": [{"input": X, "dim": 1, "index": WHOLE}],
    "scatter": [
        {"input": X, "dim": 1, "index": WHOLE[:, :1], "src": X[:, 1:], "reduce": "add"},
        {"input": X, "dim": 1, "index": WHOLE[:, :1], "value": 7.0},
    ],
}
# Ops that are bound in C++ declare their aliases nowhere, so each of these is tried everywhere.
KEYWORDS = "input other dim dims source src size end steps A B diagonal keepdims target".split()  # noqa: SIM905
REFUSED = {"out": X, "device": "cpu", "requires_grad": True, "pin_memory": True}
NOT_FUNCTIONS_IN_PADDLE = (
    "get_value",
    "hermitian_function",
    "polar",
    "segment_softmax",
    "set_value",
)
OPS = [name for name in (*registry.OPS, *registry.ALIASES) if name not in NOT_FUNCTIONS_IN_PADDLE]


def spellings(name, parameters):
    """Calls as (label, args, kwargs), of which Paddle accepts only some."""
    values = VALUES | OWN_VALUES.get(name, OWN_VALUES.get(name.partition("_")[0], {}))
    base = {key: values[key] for key in parameters if key in values}
    full = {key: base.get(key, p.default) for key, p in parameters.items()}
    yield "defaults", (), full
    full = full | {"name": "mine"} if "name" in full else full
    yield "named", (), full
    ordered = [full[key] for key, p in parameters.items() if p.kind != p.KEYWORD_ONLY]
    yield "in order", ordered, {}
    for key in base:
        for alias in set(KEYWORDS) - set(parameters):
            yield f"{alias} for {key}", (), {alias if k == key else k: v for k, v in base.items()}
    if "axis" in base and len(base) > 2:
        first, *rest = (value for key, value in base.items() if key != "axis")
        if isinstance(rest[0], np.ndarray):
            yield "axis second", (first, base["axis"], *rest), {}
    if {"x", "shape"} <= base.keys():
        yield "sizes one by one", (base["x"], *base["shape"]), {}
    for form in OTHER_FORMS.get(name, ()):
        items = list(form.items())
        for cut in range(len(items) + 1):
            args = [value for _, value in items[:cut]]
            yield f"{cut} in order up to {items[-1][0]}", args, dict(items[cut:])


def paddles_answers():
    import jax
    import paddle

    def tensor(x):
        return paddle.to_tensor(x.copy()) if isinstance(x, np.ndarray) else x

    answers = {}
    for name in OPS:
        function, accepted = function_of(paddle, name), {}
        parameters = inspect.signature(function).parameters
        for label, *call in spellings(name, parameters):
            args, kwargs = jax.tree.map(tensor, call)
            try:
                accepted[label] = *call, [x.numpy() for x in as_list(function(*args, **kwargs))]
            except Exception:
                continue
        answers[name] = list(parameters), accepted
    return answers


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    return answers_of(__file__, tmp_path_factory.mktemp("paddle"))


@pytest.mark.parametrize("name", OPS)
def test_a_call_that_paddle_accepts_gives_its_result(name, answers):
    _, accepted = answers[name]
    assert {"defaults", "named"} <= accepted.keys()
    assert "in order" in accepted or name == "logsumexp"  # Paddle refuses that op's own signature
    for label, (args, kwargs, expected) in accepted.items():
        found = as_list(function_of(jaxops, name)(*args, **kwargs))
        if name in ("eigh", "svd"):  # the vectors' signs are free
            found, expected = map(np.abs, found), map(np.abs, expected)
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.shape == theirs.shape, label
            np.testing.assert_allclose(ours, theirs, 1e-5, err_msg=label)


@pytest.mark.parametrize("key", REFUSED)
def test_what_means_nothing_in_jax_is_refused(key, answers):
    names = [name for name in OPS if key in answers[name][0]]
    assert names
    for name in names:
        kwargs = answers[name][1]["defaults"][1] | {key: REFUSED[key]}
        with pytest.raises(TypeError, match=f"{key}= is not supported; .*(jax|JAX)"):
            function_of(jaxops, name)(**kwargs)


def test_the_search_finds_aliases_and_orders(answers):
    assert {"input for x", "dim for axis"} <= answers["amax"][1].keys()
    assert {"source for value", "axis second"} <= answers["index_add"][1].keys()
    assert {"size for shape", "sizes one by one"} <= answers["expand"][1].keys()
    assert {"target for label"} <= answers["cross_entropy"][1].keys()
    assert {"0 in order up to index", "3 in order up to index"} <= answers["gather"][1].keys()
    assert {"5 in order up to reduce", "0 in order up to value"} <= answers["scatter"][1].keys()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(paddles_answers()))
