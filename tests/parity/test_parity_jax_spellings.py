"""The "Where is my op?" tables of docs/porting.md, and their traps, on Paddle and on JAX.

Run as a program, this file evaluates Paddle's expressions, and pickles their values.
"""

import pickle
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from parity_outcome import as_list
from parity_paddle import answers_of
from parity_pages import PORTING, rows

import jaxops
from jaxops.registry.draw import Draw

SECTION = PORTING.split("\n## Where is my op?")[1].split("\n## ")[0]
ROWS = [row for row in rows(SECTION) if row[0] != "Paddle"]
PAIRS = [(call, row[1].strip("`")) for row in ROWS for call in re.findall("`(.*?)`", row[0])]
_values = Draw("float32").values
ARRAYS = {
    **{"x": _values(2, 4, 6), "y": _values(2, 4, 6), "im": _values(1, 2, 4, 6), "v": _values(4)},
    **{"i": np.array([3, 1, 3, 0], "int32"), "r": np.arange(4, dtype="float32")},
    "m": np.array([[1, 2], [3, 4]], "float32"),
}
RAISES = "raises"
# For each row with a trap: (Paddle's expression, its value, JAX's expression, its value).
# `slope(f, at)` is the gradient of f, and `t` makes an array.
TRAPS = {
    "reshape": [("reshape(x, [0, 24]).shape", [2, 24], "x.reshape(0, 24)", RAISES)],
    "flatten": [("flatten(x, 0, 1).shape", [8, 6], "lax.collapse(x, 0, 2).shape", [8, 6])],
    "unsqueeze": [
        (
            "unsqueeze(ones([2, 3]), [2, 0]).shape",
            [1, 2, 3, 1],
            "expand_dims(ones([2, 3]), [2, 0]).shape",
            [1, 2, 1, 3],
        )
    ],
    "squeeze": [("squeeze(r, 0).shape", [4], "squeeze(r, 0)", RAISES)],
    "split": [("split(r, [1, 3])[1]", [1, 2, 3], "split(r, [1, 3])[1]", [1, 2])],
    "tile": [("repeat_interleave(r[:2], 2)", [0, 0, 1, 1], "repeat(r[:2], 2)", [0, 0, 1, 1])],
    "meshgrid": [("meshgrid(r, r[:2])[0].shape", [4, 2], "meshgrid(r, r[:2])[0].shape", [2, 4])],
    "pad": [
        ("F.pad(im, [1, 1, 0, 0]).shape", [1, 2, 4, 8], "pad(m, [(1, 1), (0, 0)]).shape", [4, 2]),
        ("F.pad(m, [1, 1, 0, 0]).shape", [4, 2], "pad(m, [(1, 1), (0, 0)]).shape", [4, 2]),
        *(
            (f"F.pad(r[None, None], [1, 0], {a!r})[0, 0]", ends, f"pad(r, (1, 0), {b!r})", ends)
            for a, b, ends in [
                ("replicate", "edge", [0, 0, 1, 2, 3]),
                ("circular", "wrap", [3, 0, 1, 2, 3]),
            ]
        ),
    ],
    "to_tensor": [("t(np.array([2**32 + 1])) > 1", [1], "asarray(np.array([2**32 + 1]))", [1])],
    "full": [("full([1], 7).dtype == float32", 1, "full([1], 7).dtype == int32", 1)],
    "where": [("where(r > 0)[0]", [1, 2, 3], "nonzero(r > 0, size=2)[0]", [1, 2])],
    "clip": [
        (slope := "slope(lambda a: clip(a, 0, 2), r)", [1, 1, 1, 0], slope, [0.5, 1, 0.5, 0]),
    ],
    "unique": [
        ("unique(i)", [0, 1, 3], "jax.jit(unique)(i)", RAISES),
        ("unique(i)", [0, 1, 3], "unique(i, size=2)", [0, 1]),
        ("unique(i + 1)", [1, 2, 4], "unique(i + 1, size=4)", [1, 2, 4, 1]),
    ],
    "sum": [("sum(r, [])", 6, "sum(r, [])", [0, 1, 2, 3])],
    "mean": [("mean(r, [])", 1.5, "mean(r, [])", [0, 1, 2, 3])],
    "argmax": [("argmax(t([1, nan, 3]))", 2, "argmax(array([1, nan, 3]))", 1)],
    "log_softmax": [
        ("F.log_softmax(r[:2] * 200)", [-64, 0], "nn.log_softmax(r[:2] * 200)", [-200, 0])
    ],
    "abs": [("slope(abs, r[:1])", [0], "slope(abs, r[:1])", [1])],
    "matmul": [("y.T.shape", [6, 4, 2], "y.T.shape", [6, 4, 2])],
    "dot": [("dot(m, m)", [5, 25], "dot(m, m)", [[7, 10], [15, 22]])],
    "linear": [("F.linear(r[:2], m)", [3, 4], "r[:2] @ m", [3, 4])],
    "gelu": [("F.gelu(r[1])", 0.841345, "nn.gelu(r[1])", 0.841192)],
    "layer_norm": [
        (
            "abs(F.layer_norm(r[None, :2] + 10000, 2)[0, 1] - 1) < 0.1",
            1,
            "abs(nn.standardize(r[:2] + 10000, epsilon=1e-5)[1] - 1) < 0.1",
            0,
        )
    ],
    "interpolate": [
        *(
            (
                f"F.interpolate(r[None, None, None], [1, {len(a)}], mode={mode!r}).flatten()",
                a,
                f"image.resize(r, [{len(a)}], {mode!r})",
                b,
            )
            for mode, a, b in [
                ("nearest", [0, 2], [1, 3]),
                ("nearest", np.arange(12) // 3, np.arange(12) // 3),
                ("bilinear", [0.5, 2.5], [5 / 7, 16 / 7]),
            ]
        )
    ],
    "conv2d": [
        (
            "F.conv2d(r[None, None, None], ones([1, 1, 3, 3]), stride=2, padding=1).flatten()",
            [1, 6],
            "lax.conv(r[None, None, None], ones([1, 1, 3, 3]), (2, 2), 'SAME').ravel()",
            [3, 5],
        )
    ],
}
EVERY_TRAP = [trap for traps in TRAPS.values() for trap in traps]


def evaluate(expression, names):
    try:
        return eval(expression, dict(names))
    except Exception as error:
        return f"{RAISES} {error!r}"


def in_jax(expression):
    names = vars(jnp) | {name: jnp.asarray(x) for name, x in ARRAYS.items()}
    names |= {"nn": jax.nn, "lax": jax.lax, "image": jax.image, "jax": jax, "jaxops": jaxops}
    names |= {"np": np, "slope": lambda f, at: jax.grad(lambda x: f(x).sum())(at)}
    with jax.enable_x64(False):
        return evaluate(expression, names)


def paddles_answers():
    import paddle

    def slope(f, at):
        at = paddle.to_tensor(at.numpy(), stop_gradient=False)
        return paddle.grad(f(at).sum(), at)[0]

    def on_host(value):
        return list(map(on_host, value)) if isinstance(value, list | tuple) else np.array(value)

    names = vars(paddle) | {name: paddle.to_tensor(x) for name, x in ARRAYS.items()}
    names |= {"F": paddle.nn.functional, "np": np, "slope": slope, "t": paddle.to_tensor}
    return {call: on_host(evaluate(call, names)) for call, *_ in (*PAIRS, *EVERY_TRAP)}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    return answers_of(__file__, tmp_path_factory.mktemp("paddle"))


@pytest.mark.peers
def test_both_spellings_in_a_row_agree(answers):
    for theirs, ours in PAIRS:
        for found, expected in zip(as_list(in_jax(ours)), as_list(answers[theirs]), strict=True):
            assert (found.shape, found.dtype.kind) == (expected.shape, expected.dtype.kind), theirs
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=theirs)


@pytest.mark.peers
def test_each_trap_is_as_stated(answers):
    for theirs, their_value, ours, our_value in EVERY_TRAP:
        np.testing.assert_allclose(answers[theirs], their_value, 1e-5, err_msg=theirs)
        if our_value is RAISES:
            assert re.match(f"{RAISES} (Concretization)?(Type|Value)Error", in_jax(ours)), ours
        else:
            np.testing.assert_allclose(in_jax(ours), our_value, 1e-5, err_msg=ours)


def test_every_stated_trap_is_run():
    assert {re.search(r"(\w+)\(", call)[1] for call, _, trap in ROWS if trap} == TRAPS.keys()


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(paddles_answers()))
