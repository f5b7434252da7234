"""A data-parallel training step in two processes. Run as a script, this file is one of them."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding

import jaxops

PROCESSES, BATCH, LENGTH, VOCABULARY, WIDTH = 2, 4, 5, 11, 6
BAD_LABEL = 99
TIME_LIMIT = 120
WHOLE, ROWS = jax.P(), jax.P("data")
STYLES = ("automatic", "shard_map")

_rng = np.random.default_rng(0)
PARAMETERS = {
    "embedding": _rng.normal(size=(VOCABULARY, WIDTH)),
    "head": _rng.normal(size=(2 * WIDTH, VOCABULARY)),
}
TOKENS, LABELS = _rng.integers(VOCABULARY, size=(2, BATCH, LENGTH))


def loss(parameters, tokens, labels):
    hidden = jaxops.index_select(parameters["embedding"], tokens.ravel())
    hidden = jaxops.repeat_interleave(hidden.reshape(*tokens.shape, WIDTH), 2, axis=-1)
    hidden = jaxops.set_value(hidden, np.s_[:, 0, ::2], 1.0)
    log_probabilities = jax.nn.log_softmax(jaxops.sin(hidden) @ parameters["head"])
    return -jaxops.take_along_axis(log_probabilities, labels[..., None], axis=-1).mean()


def training_step(loss):
    @jax.jit
    def step(parameters, tokens, labels):
        value, gradients = jax.value_and_grad(loss)(parameters, tokens, labels)
        updated = jax.tree.map(lambda weight, slope: weight - 0.1 * slope, parameters, gradients)
        return {"loss": value, "gradients": gradients, "updated": updated}

    return step


def outcome(step, *args):
    try:
        result = jax.block_until_ready(step(*args))
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        return {"error": str(error)}
    return jax.tree.map(lambda array: np.asarray(array).tolist(), result)


def run_process(rank, address, destination):
    jax.distributed.initialize(
        address,
        PROCESSES,
        rank,
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
        initialization_timeout=TIME_LIMIT,
    )
    mesh = Mesh(jax.devices(), ("data",))

    def own_rows(batch):
        rows = np.split(batch, PROCESSES)[rank]
        return jax.make_array_from_process_local_data(NamedSharding(mesh, ROWS), rows)

    @jax.shard_map(mesh=mesh, in_specs=(WHOLE, ROWS, ROWS), out_specs=WHOLE)
    def mean_of_shards(*args):
        return jax.lax.pmean(loss(*args), "data")

    bad_labels = LABELS.copy()
    bad_labels[-1, 2] = BAD_LABEL  # only the last process holds this row
    parameters = jax.device_put(jax.tree.map(jnp.asarray, PARAMETERS), NamedSharding(mesh, WHOLE))
    outcomes = {"devices": [jax.local_device_count(), jax.device_count()]}
    for style, function in zip(STYLES, (loss, mean_of_shards), strict=True):
        step = training_step(function)
        outcomes[style] = {
            name: outcome(step, parameters, own_rows(TOKENS), own_rows(labels))
            for name, labels in [("good", LABELS), ("bad", bad_labels), ("after bad", LABELS)]
        }
    Path(destination).write_text(json.dumps(outcomes))
    jax.distributed.shutdown()


def free_loopback_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """What each process computed, and what it logged."""
    folder, address = tmp_path_factory.mktemp("processes"), free_loopback_address()
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "1",
        "JAX_ENABLE_X64": str(jax.config.jax_enable_x64),
        "JAX_NUMPY_RANK_PROMOTION": "raise",
        "no_grpc_proxy": "127.0.0.1",
    }
    logs = [folder / f"{rank}.log" for rank in range(PROCESSES)]
    processes, deadline = [], time.monotonic() + TIME_LIMIT
    try:
        for rank, log in enumerate(logs):
            command = [sys.executable, __file__, str(rank), address, log.with_suffix(".json")]
            with log.open("w") as file:
                processes.append(
                    subprocess.Popen(command, env=environment, stdout=file, stderr=file)
                )
        for process, log in zip(processes, logs, strict=True):
            assert process.wait(deadline - time.monotonic()) == 0, log.read_text()
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return [
        json.loads(log.with_suffix(".json").read_text()) | {"log": log.read_text()} for log in logs
    ]


@pytest.fixture(scope="module")
def single_process_result():
    return training_step(loss)(PARAMETERS, TOKENS, LABELS)


def test_each_process_holds_one_of_the_devices(reports):
    assert [report["devices"] for report in reports] == [[1, PROCESSES]] * PROCESSES


@pytest.mark.parametrize("when", ["good", "after bad"])
@pytest.mark.parametrize("style", STYLES)
def test_a_step_equals_the_single_process_step(reports, single_process_result, style, when):
    def assert_equal_but_for_summation_order(expected, actual):
        rounding = 8 * np.finfo(expected.dtype).eps * np.abs(expected).max()
        np.testing.assert_allclose(actual, expected, rtol=0, atol=rounding, equal_nan=False)

    for report in reports:
        result = report[style][when]
        assert "error" not in result, result["error"]
        jax.tree.map(assert_equal_but_for_summation_order, single_process_result, result)


def test_under_automatic_sharding_a_bad_index_raises_in_every_process(reports):
    for report in reports:
        error = report["automatic"]["bad"].get("error", "")
        assert f"take_along_axis: indices holds {BAD_LABEL}" in error


def test_under_shard_map_a_bad_index_is_logged_and_gives_nan_in_every_process(reports):
    for report in reports:
        result = report["shard_map"]["bad"]
        assert np.isnan(result["loss"])
        assert all(np.isnan(gradient).any() for gradient in result["gradients"].values())
    # A callback that raises is logged too, but in a traceback, so look at the start of each line.
    message = f"take_along_axis: indices holds {BAD_LABEL}"
    logged = [any(line.startswith(message) for line in r["log"].splitlines()) for r in reports]
    assert logged == [False, True]


if __name__ == "__main__":
    run_process(int(sys.argv[1]), *sys.argv[2:])
