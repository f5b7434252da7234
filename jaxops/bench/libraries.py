"""How each library runs a case."""

import importlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxops.bench.cases import Case, is_float

Arrays = Sequence[np.ndarray]


@dataclass
class Program:
    """A call that returns the results, then the gradients, once they are ready."""

    run: Callable[[], Sequence[Any]]
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    set_threads: Callable[[int], Any] | None = None
    compile_seconds: float | None = None
    scratch_bytes: int | None = None


def in_jax(spelling: str, case: Case, operands: Arrays, cotangents: Arrays) -> Program:
    function = getattr(case.workload, spelling)
    function = jax.vmap(function) if case.call == "vmap" else function
    return jax_program(function, operands, cotangents, eager=case.call == "eager")


def jax_program(
    function: Callable[..., Any], operands: Arrays, cotangents: Arrays, eager: bool = False
) -> Program:
    """Given cotangents, one for each float result, it also pulls them back."""
    floats = [at for at, x in enumerate(operands) if is_float(x)]

    def step(operands: list[Any], cotangents: list[Any]) -> list[Any]:
        def of_floats(*given: Any) -> list[Any]:
            replaced = dict(zip(floats, given, strict=False))
            return jax.tree.leaves(function(*(replaced.get(*x) for x in enumerate(operands))))

        if not cotangents:
            return of_floats()
        results, pull_back = jax.vjp(of_floats, *(operands[at] for at in floats))
        given = iter(cotangents)
        seeds = [next(given) if is_float(x) else np.zeros(x.shape, jax.float0) for x in results]
        return [*results, *pull_back(seeds)]

    arguments = jax.device_put((list(operands), list(cotangents)))
    if eager:
        return Program(lambda: [x.block_until_ready() for x in step(*arguments)])
    return _compiled(step, *arguments)


def _compiled(function: Callable[..., Any], *arguments: Any) -> Program:
    jitted = jax.jit(function)
    start = time.perf_counter()
    memory = jitted.lower(*arguments).compile().memory_analysis()
    return Program(
        lambda: [x.block_until_ready() for x in jitted(*arguments)],
        compile_seconds=time.perf_counter() - start,
        scratch_bytes=None if memory is None else memory.temp_size_in_bytes,
    )


def memory_floor(read: int, written: Sequence[int]) -> Program:
    """A jitted pass that reads `read` bytes and writes arrays of `written` bytes."""
    sources = []
    for size in written:
        copied = size <= read
        sources.append(np.ones(size // 4 if copied else (), "float32"))
        read -= size * copied

    def move(sources: list[Any], surplus: Any) -> list[Any]:
        pairs = zip(sources, written, strict=True)
        results = [jax.numpy.broadcast_to(x + 1, size // 4) for x, size in pairs]
        return [*results, surplus.max(1)] if surplus.size else results

    surplus = np.ones((read // 4096, 1024), "float32")
    return _compiled(move, *jax.device_put((sources, surplus)))


def in_peer(name: str, case: Case, operands: Arrays, cotangents: Arrays) -> Program:
    peer, spelling = importlib.import_module(name), getattr(case.workload, name)
    if spelling is None:
        raise NotImplementedError("no such op")
    function = partial(spelling, peer)
    if case.call == "vmap":
        if name != "torch":
            raise NotImplementedError("no vmap")
        function = peer.vmap(function)

    def tensor(x: np.ndarray, needs_grad: bool = False) -> Any:
        # Both take their indices as int64, and neither reads bfloat16 from NumPy.
        host = x.astype(
            "int64" if x.dtype == "int32" else "float32" if x.dtype == "bfloat16" else x.dtype
        )
        made = peer.tensor(host)
        made = made.to(getattr(peer, x.dtype.name)) if is_float(x) else made
        return made.requires_grad_(needs_grad)

    tensors = [tensor(x, bool(cotangents) and is_float(x)) for x in operands]
    floats, seeds = [x for x in tensors if x.requires_grad], [tensor(x) for x in cotangents]

    def run() -> list[Any]:
        result = function(*tensors)
        results = list(result) if isinstance(result, tuple | list) else [result]
        return [*results, *peer.autograd.grad(results, floats, seeds)] if seeds else results

    return Program(
        run,
        lambda x: x.detach().to(peer.float32).numpy(),
        peer.set_num_threads if name == "torch" else peer.base.core.set_num_threads,
    )


LIBRARIES: dict[str, Callable[..., Program]] = {
    "jaxops": partial(in_jax, "jaxops"),
    "jax.numpy": partial(in_jax, "jnp"),
    "torch": partial(in_peer, "torch"),
    "paddle": partial(in_peer, "paddle"),
    "floor": memory_floor,
}
