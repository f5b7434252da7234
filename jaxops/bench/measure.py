"""Runs cases through every library, checks that they agree, and times them in turns."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxops.bench.cases import VARIANTS, Case, is_float
from jaxops.bench.results import Row, Timing
from jaxops.bench.worker import Measurement, Worker
from jaxops.registry.draw import Draw

ROUNDS = 5  # taking turns spreads a slow spell of the machine over all libraries
SECONDS_PER_ROUND = 0.02
PATIENCE = 6
# Of the distance between two fingerprints. Peers sum bfloat16 in bfloat16.
TOLERANCES = {"float32": 1e-3, "float64": 1e-3, "bfloat16": 1e-1}


def measure(
    cases: Sequence[Case], peers: Sequence[str], passes: Sequence[str], time_limit: float
) -> Iterator[Row]:
    with ExitStack() as stack:
        workers = [Worker(name, time_limit) for name in ("jaxops", "jax.numpy", *peers, "floor")]
        for worker in workers:
            stack.callback(worker.stop)
        for case in (progress := tqdm(cases, unit="case", delay=2, leave=False, disable=None)):
            progress.set_description(case.name, refresh=False)
            for worker in workers:
                # Only a peer may be given up on early: without jaxops there is no row.
                patient = worker.library in ("jaxops", "floor") or VARIANTS[case.variant].scale > 1
                worker.time_limit = time_limit * (PATIENCE if patient else 1)
            operands = case.operands()
            if VARIANTS[case.variant].dtype != "float32" and not any(map(is_float, operands)):
                continue
            results = case.result_types(operands)
            has_gradient = any(map(is_float, operands)) and all(map(is_float, results))
            title = case.workload.title.format(*case.sizes)
            for name in passes if has_gradient else ["forward"]:
                timings = _timings(workers, case, operands, results, name == "backward")
                yield Row(case.name, title, case.variant, name == "backward", timings, has_gradient)


def _timings(
    workers: list[Worker], case: Case, operands: list[Any], results: list[Any], backward: bool
) -> dict[str, Timing]:
    cotangents = [Draw(x.dtype, 1).values(*x.shape) for x in results] if backward else []
    traffic = _traffic(case, operands, results, backward)
    found = {
        worker.library: worker.prepare(
            *(traffic if worker.library == "floor" else (case, operands, cotangents))
        )
        for worker in workers
    }
    ours, *peers, _ = found.values()
    for peer in peers:
        if not (ours.problem or peer.problem or _agree(case, ours, peer)):
            peer.problem = "differs"
    for _round in range(ROUNDS):
        for worker in workers:
            if not (so_far := found[worker.library]).problem:
                latest = worker.time(SECONDS_PER_ROUND)
                so_far.seconds, so_far.problem = so_far.seconds + latest.seconds, latest.problem
    return {library: Timing.of(measurement) for library, measurement in found.items()}


def _agree(case: Case, ours: Measurement, theirs: Measurement) -> bool:
    distance = np.linalg.norm(ours.fingerprint - theirs.fingerprint)
    allowed = TOLERANCES[VARIANTS[case.variant].dtype] * np.linalg.norm(ours.fingerprint)
    return bool(distance <= allowed < math.inf)  # false for NaN too


def _traffic(
    case: Case, operands: Sequence[np.ndarray], results: Sequence[Any], backward: bool
) -> tuple[int, list[int]]:
    """The bytes that any implementation must read, and the sizes of the arrays it must write."""
    written = [math.prod(x.shape) * x.dtype.itemsize for x in results]
    read = [x.nbytes for x in operands]
    if case.workload.reads_sparsely:
        read[0] = min(read[0], sum(written))
    if backward:
        return sum(read + written), written + [x.nbytes for x in operands if is_float(x)]
    return sum(read), written
