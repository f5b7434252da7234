"""Every parameter, default and alias in the real Paddle's signatures, tried on jaxops.

Run as a program, this file asks Paddle which spellings it accepts, and pickles its answers.
"""

import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from parity_outcome import as_list
from parity_paddle import REPLY_SECONDS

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
}
OWN_VALUES = {
    "bitwise": {"x": WHOLE, "y": WHOLE.T},
    "index_put": {"indices": (INDEX,), "value": X[:1]},
    "put_along_axis": {"indices": np.array([[1, 0], [0, 1]])},
}
# Ops that are bound in C++ declare their aliases nowhere, so each of these is tried everywhere.
KEYWORDS = "input other dim dims source src size end steps A B diagonal keepdims".split()  # noqa: SIM905
REFUSED = {"out": X, "device": "cpu", "requires_grad": True, "pin_memory": True}
OPS = [name for name in (*registry.OPS, *registry.ALIASES) if name != "set_value"]  # a method there


def function_of(library, name):
    return getattr(library.linalg if name in jaxops.linalg.__all__ else library, name)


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
    if "shape" in base:
        yield "sizes one by one", (base["x"], *base["shape"]), {}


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
    file = tmp_path_factory.mktemp("paddle") / "answers"
    subprocess.run([sys.executable, __file__, file], check=True, timeout=REPLY_SECONDS)
    return pickle.loads(file.read_bytes())


@pytest.mark.parametrize("name", OPS)
def test_a_call_that_paddle_accepts_gives_its_result(name, answers):
    _, accepted = answers[name]
    assert {"defaults", "named", "in order"} <= accepted.keys()
    for label, (args, kwargs, expected) in accepted.items():
        found = as_list(function_of(jaxops, name)(*args, **kwargs))
        if name == "svd":  # the vectors' signs are free
            found, expected = map(np.abs, found), map(np.abs, expected)
        for ours, theirs in zip(found, expected, strict=True):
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


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(paddles_answers()))
