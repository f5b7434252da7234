"""The benchmark's choice of cases and its arithmetic. Nothing here depends on a timing."""

import numpy as np
import pytest

from jaxops.bench import measure, report, worker
from jaxops.bench.cases import FAMILIES, VARIANTS, canonical_names, cases
from jaxops.bench.chart import chart
from jaxops.bench.results import Row, Timing
from jaxops.bench.worker import BINS, Measurement, Worker


def row(ours, theirs, torch, floor, op="sin", backward=True, has_gradient=True):
    times = {"jaxops": ours, "jax.numpy": theirs, "torch": torch, "floor": floor}
    timings = {
        name: Timing(problem=time) if isinstance(time, str) else Timing(time, 0.0)
        for name, time in times.items()
    }
    return Row(op, "2×2", "standard", backward, timings, has_gradient)


def test_every_row_counts_against_the_peers_that_answered():
    rows = [row(1, 6, 0.5, 0.5), row(1, "hung", 24, 1, "cos"), row(3, 2, "hung", 0.75, "max")]
    assert report.summaries(rows) == [
        {
            "variant": "standard",
            "pass": "fwd+bwd",
            "family": "elementwise",
            "rows": 3,
            "vs jax.numpy": pytest.approx(2),
            "worst vs jax.numpy": pytest.approx(2 / 3),
            "worst row vs jax.numpy": "max: 2×2",
            "vs fastest": pytest.approx(2),
            "worst vs fastest": 0.5,
            "worst row vs fastest": "sin: 2×2",
            "time / floor": pytest.approx(2),
        }
    ]


def test_an_op_without_a_gradient_counts_in_each_pass_that_was_run():
    def means(rows):
        return {s["pass"]: s["vs fastest"] for s in report.summaries(rows)}

    rows = [row(1, 2, 2, 1, "arange", backward=False, has_gradient=False), row(1, 8, 8, 1)]
    assert means(rows) == pytest.approx({"fwd+bwd": 4})
    rows.append(row(1, 18, 18, 1, backward=False))
    assert means(rows) == pytest.approx({"fwd+bwd": 4, "fwd": 6})


def test_the_families_share_out_the_workloads():
    sizes = {name: len(list(cases(canonical_names([name]), ["small"], 0))) for name in FAMILIES}
    # An op that no family names is counted as elementwise, so a new one must be looked at here.
    assert sizes["elementwise"] == 23
    assert all(sizes.values())
    assert sorted(canonical_names(list(FAMILIES))) == sorted(canonical_names([]))


def test_families_mix_with_ops():
    names = canonical_names(["sin", "index_put", "scatter"])
    assert names == ["sin", "index_put", "index_add", "index_select", "put_along_axis", "scatter"]


def test_the_chart_has_a_panel_for_each_family():
    panels = chart([row(1, 2, 2, 1, op) for op in ("sin", "det", "cos")]).axes
    assert [len(axes.patches) for axes in panels] == [1, 2]
    assert panels[0].get_title() == "linear algebra"
    assert not chart([]).axes[0].patches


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
