"""The benchmark's choice of cases and its arithmetic. Nothing here depends on a timing."""

import numpy as np
import pytest

from jaxops.bench import measure, report, worker
from jaxops.bench.cases import VARIANTS, cases
from jaxops.bench.results import Row, Timing
from jaxops.bench.worker import BINS, Measurement, Worker


def row(ours, theirs, torch, floor):
    times = {"jaxops": ours, "jax.numpy": theirs, "torch": torch, "floor": floor}
    timings = {
        name: Timing(problem=time) if isinstance(time, str) else Timing(time, 0.0)
        for name, time in times.items()
    }
    return Row("sin", "2×2", "standard", True, timings)


def test_rows_at_the_floor_count_apart_and_hung_peers_are_left_out():
    (summary,) = report.summaries([row(1, 8, 2, 1), row(1, "hung", 8, 1), row(3, 2, 9, 2)])
    assert summary["vs fastest"] == pytest.approx(4)
    assert summary["vs jax.numpy"] == pytest.approx(8)
    assert summary["time / floor"] == pytest.approx(1.5)
    assert summary["worst vs jax.numpy"] == pytest.approx(2 / 3)


def test_a_result_that_no_peer_confirms_is_a_failure():
    assert row(1, "differs", "hung", 1).failed
    assert row("refused: no", 1, 1, 1).failed
    assert not row(1, "differs", 2, 1).failed


def test_a_seed_draws_other_shapes():
    sizes = [next(cases(["sin"], ["standard"], seed)).sizes for seed in (0, 1, 1, 2)]
    assert sizes[0] == (2048, 1024)
    assert sizes[0] != sizes[1] == sizes[2] != sizes[3]


def test_every_variant_scales_the_job():
    for case in cases(["sin"], list(VARIANTS), 0):
        assert case.sizes == (round(2048 * VARIANTS[case.variant].scale), 1024)


def test_a_worker_past_its_time_limit_is_reported():
    (case,) = cases(["sin"], ["small"], 0)
    assert Worker("jaxops", 0).prepare(case, [np.ones(3)], []).problem == "hung"


def test_an_error_without_a_message_costs_only_its_row():
    assert worker._answer(next, iter([])).problem == "refused: StopIteration"


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_result_that_is_not_finite_agrees_with_no_finite_one(value):
    (case,) = cases(["sin"], ["small"], 0)
    finite, other = Measurement(fingerprint=np.ones(BINS)), Measurement(fingerprint=np.ones(BINS))
    assert measure._agree(case, finite, other)
    other.fingerprint[7] = value
    assert not measure._agree(case, finite, other)
    assert not measure._agree(case, other, finite)
