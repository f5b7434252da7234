"""A process that runs one library under a time limit."""

import importlib
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.pool import Pool
from typing import Any

import jax
import numpy as np

from jaxops.bench.libraries import LIBRARIES, Program

BINS = 4093  # a prime, so that an entry in the wrong place lands in another bin
_NAP = 0.005  # seconds; longer than a scheduler tick, at which a thread's CPU time is counted
# Whether glibc gives a large array fresh pages, at ten times the cost of filling it, depends on
# what was freed before. With these settings every library always gets used ones.
_KEEP_PAGES = (
    "glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=0xffffffffff"
)


@dataclass
class Measurement:
    """What one library did with one case. `problem` says why it has no times."""

    seconds: list[float] = field(default_factory=list)
    compile_seconds: float | None = None
    scratch_bytes: int | None = None
    fingerprint: np.ndarray = field(default_factory=lambda: np.zeros(BINS))
    problem: str | None = None


@contextmanager
def on_interrupt(handler: signal.Handlers) -> Iterator[None]:
    """Choose what Ctrl-C does for a while."""
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class Worker:
    def __init__(self, library: str, time_limit: float) -> None:
        self.library, self.time_limit = library, time_limit
        self._pool: Pool | None = None

    def prepare(self, *job: Any) -> Measurement:
        """Build and run the job once."""
        return self._ask(_prepare, self.library, job)

    def time(self, seconds: float) -> Measurement:
        """Call the prepared job for about that long."""
        return self._ask(_time, seconds)

    def stop(self) -> None:
        if self._pool is not None:
            self._pool.terminate()
        self._pool = None

    def _ask(self, function: Callable[..., Measurement], *args: Any) -> Measurement:
        if self._pool is None:
            os.environ.setdefault("GLIBC_TUNABLES", _KEEP_PAGES)  # read as a process starts
            # The workers share a GPU, of which each would reserve three quarters.
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
            # Ctrl-C reaches the worker too. It inherits this, and is stopped by its parent.
            with on_interrupt(signal.SIG_IGN):
                self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._pool.apply(_start, [self.library])
        try:
            answer = self._pool.apply_async(_answer, (function, *args)).get(self.time_limit)
        except multiprocessing.TimeoutError:
            self.stop()
            return Measurement(problem="hung")
        self._pool.apply(_wait_until_idle)
        return answer


# The rest runs in the worker's process.
_programs: list[Program] = []


def _start(library: str) -> None:
    os.dup2(2, 1)  # a peer's chatter must stay out of the report
    if library in ("torch", "paddle"):
        os.environ["OMP_PROC_BIND"] = "true"
        importlib.import_module(library)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Paddle's handler prints a crash report
    else:
        jax.jit(abs)(1.0)  # the first compilation also pays for starting the compiler


def _wait_until_idle() -> None:
    """OpenMP's threads spin for up to 0.2 s after a call, which would slow the next library."""
    for _ in range(100):
        busy_before = time.process_time()
        time.sleep(_NAP)
        if time.process_time() - busy_before < _NAP / 4:
            return


def _answer(function: Callable[..., Measurement], *args: Any) -> Measurement:
    try:
        return function(*args)
    except Exception as error:  # whatever a library raises is its answer to this case
        reason = str(error).strip() or type(error).__name__
        return Measurement(problem=f"refused: {reason.splitlines()[0][:200]}")


def _prepare(library: str, job: Sequence[Any]) -> Measurement:
    _programs.clear()
    jax.clear_caches()
    jax.config.update("jax_enable_x64", library != "floor" and job[0].needs_x64)
    program = LIBRARIES[library](*job)
    results = np.concatenate([np.ravel(program.to_numpy(x)) for x in program.run()], dtype="f4")
    _programs.append(program)
    whole = results.size - results.size % BINS
    fingerprint = results[:whole].reshape(-1, BINS).sum(0, dtype="float64")
    fingerprint[: results.size - whole] += results[whole:]
    return Measurement([], program.compile_seconds, program.scratch_bytes, fingerprint)


def _time(seconds: float) -> Measurement:
    (program,) = _programs
    if program.set_threads is None:
        return Measurement(call_times(program.run, seconds))
    trials = []
    for threads in sorted({1, os.cpu_count() or 1}):
        program.set_threads(threads)
        trials.append(call_times(program.run, seconds / 2))
    return Measurement(min(trials, key=statistics.median))


def call_times(run: Callable[[], Any], seconds: float) -> list[float]:
    marks = [time.perf_counter()]
    # A call that alone takes ten times the allowance is not repeated.
    while (spent := marks[-1] - marks[0]) < seconds or (len(marks) < 4 and spent < 10 * seconds):
        run()
        marks.append(time.perf_counter())
    samples = np.diff(marks).tolist()
    return samples[1:] or samples  # the first call finds cold caches
