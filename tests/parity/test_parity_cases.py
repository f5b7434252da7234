"""The differential suite leaves none of Paddle's keywords at its default. Needs no Paddle."""

import contextlib
import inspect

from parity_cases import cases

from jaxops import registry


def _unused_keywords(op):
    parameters = inspect.signature(op.function).parameters.values()
    unused = {
        p.name: p.default
        for p in parameters
        if p.kind == p.POSITIONAL_OR_KEYWORD
        and p.default is not p.empty
        and p.name not in ("name", "out")
    }
    for case in cases(op):
        with contextlib.suppress(TypeError):  # PyTorch's form of the op
            unused = {k: v for k, v in unused.items() if repr(case[k]) == repr(v)}
        if not unused:
            break
    return [f"{op.name}: {keyword}" for keyword in unused]


def test_every_keyword_is_used():
    assert not [unused for op in registry.OPS.values() for unused in _unused_keywords(op)]
