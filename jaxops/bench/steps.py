"""Whole model steps, in which the ops fuse with their neighbours.

Each is written once, on a namespace of ops. A peer that has the whole step built in uses that.
"""

from collections.abc import Callable
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxops
from jaxops.registry.draw import Draw
from jaxops.registry.record import Workload

_JAX = {
    "softmax": jax.nn.softmax,
    "log_softmax": jax.nn.log_softmax,
    "relu": jax.nn.relu,
    "zeros_like": jnp.zeros_like,
}
_JNP = SimpleNamespace(
    **_JAX,
    take_along_axis=jnp.take_along_axis,
    index_select=lambda x, index: x[index],
    index_add=lambda x, index, axis, value: x.at[index].add(value),
    repeat_interleave=jnp.repeat,
    logsumexp=jax.nn.logsumexp,
    topk=jax.lax.top_k,
    argsort=jnp.argsort,
    linalg=jnp.linalg,
)
_JAXOPS = SimpleNamespace(**_JAX, **{name: getattr(jaxops, name) for name in jaxops.__all__})


def _eager_peer(library: Any, **own: Any) -> SimpleNamespace:
    return SimpleNamespace(**{**vars(library), **vars(library.nn.functional), **own})


def _in_torch(torch: Any) -> SimpleNamespace:
    return _eager_peer(
        torch,
        take_along_axis=lambda x, index, axis: x.gather(axis, index),
        index_select=lambda x, index: x.index_select(0, index),
        index_add=lambda x, index, axis, value: x.index_add(axis, index, value),
    )


def _cross_entropy(ops: Any, logits: Any, labels: Any) -> Any:
    return -ops.take_along_axis(ops.log_softmax(logits, -1), labels[:, None], 1).mean()


def _built_in_cross_entropy(library: Any, logits: Any, labels: Any) -> Any:
    return library.nn.functional.cross_entropy(logits, labels)


def _routing(draw: Draw, tokens: int, width: int, experts: int) -> tuple[np.ndarray, ...]:
    return draw.values(tokens, width), draw.values(tokens, experts)


def _route_and_combine(ops: Any, x: Any, logits: Any) -> Any:
    scores, chosen = ops.topk(logits, 2)
    gates = ops.softmax(scores, -1).reshape([-1, 1])
    by_expert = ops.argsort(chosen.reshape([-1]), stable=True)
    tokens = by_expert // 2
    outputs = ops.relu(ops.index_select(x, tokens)) * ops.index_select(gates, by_expert)
    return ops.index_add(ops.zeros_like(x), tokens, 0, outputs)


def _heads(draw: Draw, keys: int, queries: int, width: int) -> tuple[np.ndarray, ...]:
    return draw.values(2, 16, queries, width), *(draw.values(2, 4, keys, width) for _ in "kv")


def _grouped_attention(ops: Any, q: Any, k: Any, v: Any) -> Any:
    k, v = (ops.repeat_interleave(x, 4, 1) for x in (k, v))
    return ops.softmax(q @ k.mT * q.shape[-1] ** -0.5, -1) @ v


def _built_in_attention(torch: Any, *heads: Any) -> Any:
    return torch.nn.functional.scaled_dot_product_attention(*heads, enable_gqa=True)


def _graph(draw: Draw, edges: int, nodes: int, width: int) -> tuple[np.ndarray, ...]:
    ends = draw.indices(nodes, 2, edges)
    return draw.values(nodes, width), draw.values(edges, 1), *ends


def _graph_layer(ops: Any, h: Any, weights: Any, senders: Any, receivers: Any) -> Any:
    return ops.relu(ops.index_add(h, receivers, 0, ops.index_select(h, senders) * weights))


def _mixtures(draw: Draw, points: int, components: int, rank: int) -> tuple[np.ndarray, ...]:
    roots = draw.values(points, components, rank, rank).astype("float32")
    covariances = (roots @ roots.mT + np.eye(rank)).astype(draw.dtype)
    return covariances, draw.values(points, components, rank, 1)


def _log_likelihood(ops: Any, covariances: Any, offsets: Any) -> Any:
    distances = (offsets * ops.linalg.solve(covariances, offsets)).sum((-2, -1))
    return ops.logsumexp(-0.5 * (distances + ops.linalg.slogdet(covariances)[1]), -1)


def _step(
    title: str, sizes: tuple[int, ...], operands: Any, step: Callable[..., Any], **built_in: Any
) -> Workload:
    by_torch, by_paddle = cache(_in_torch), cache(_eager_peer)
    peers = {
        "torch": lambda torch, *xs: step(by_torch(torch), *xs),
        "paddle": lambda paddle, *xs: step(by_paddle(paddle), *xs),
        **built_in,
    }
    return Workload(title, sizes, operands, partial(step, _JAXOPS), partial(step, _JNP), **peers)


STEPS = {
    "unfused_cross_entropy": _step(
        "{} tokens, {} classes",
        (512, 8192),
        lambda draw, tokens, classes: (draw.values(tokens, classes), draw.indices(classes, tokens)),
        _cross_entropy,
        torch=_built_in_cross_entropy,
        paddle=_built_in_cross_entropy,
    ),
    "expert_routing": _step(
        "{} tokens of {}, top 2 of {}", (4096, 256, 64), _routing, _route_and_combine
    ),
    "grouped_attention": _step(
        "{} keys, {} queries of {}",
        (1024, 16, 64),
        _heads,
        _grouped_attention,
        torch=_built_in_attention,
    ),
    "graph_layer": _step("{} edges, {} nodes of {}", (100000, 10000, 32), _graph, _graph_layer),
    "mixture_likelihood": _step(
        "{0} points, {1} Gaussians in {2}-d", (4096, 8, 3), _mixtures, _log_likelihood
    ),
}
