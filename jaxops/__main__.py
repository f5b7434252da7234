"""The command line: check, bench and ops."""

import argparse
import contextlib
import dataclasses
import importlib.util
import io
import json
import os
import pkgutil
import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from jaxops import _dtypes, registry
from jaxops.bench import BenchReport, bench_op, report
from jaxops.bench.cases import FAMILIES, VARIANTS, canonical_names, cases
from jaxops.bench.measure import measure
from jaxops.bench.results import Row
from jaxops.bench.worker import on_interrupt
from jaxops.testing import Op
from jaxops.testing._check_op import check_op, find_device
from jaxops.testing._checks import BAD_INPUT, CHECKS
from jaxops.testing._op_report import summary

tqdm.set_lock(threading.RLock())  # its own is a semaphore, which Ctrl-C would leak


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has the reports' × and ±
    parser = _parser()
    try:
        try:
            options = parser.parse_args(argv)
            return options.run(options)
        finally:
            sys.stdout.flush()  # a closed pipe must fail here, not as Python exits
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for what is still buffered
        return _PIPE_CLOSED
    except (ValueError, OSError) as error:
        parser.exit(2, f"jaxops: error: {error}\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jaxops", description="PaddlePaddle's ops for JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, description=description)

    check = command("check", "Check values against NumPy and gradients against finite differences.")
    check.add_argument("ops", nargs="*", metavar="OP", help=f"ops (default: all), or {_OWN}")
    check.add_argument("--impl", metavar="MODULE:FUNCTION", help="check your own version of one op")
    check.add_argument(
        "--dtype", action="append", choices=_dtypes.ALL, metavar="DTYPE", help="may be repeated"
    )
    check.add_argument("--device", help="such as cpu or gpu:1 (default: JAX's)")
    check.add_argument(
        "--modes", choices=_MODES, help="which derivatives to check (default: all that the op has)"
    )
    check.add_argument(
        "--check",
        action="append",
        choices=(*CHECKS, BAD_INPUT),
        metavar="CHECK",
        help="may be repeated: %(choices)s",
    )
    check.add_argument("--seed", type=_whole, default=0, help="draws other shapes and values")
    check.add_argument("--json", action="store_true", help="print JSON in place of the table")
    check.set_defaults(run=_check)

    bench = command("bench", "Time the ops against jax.numpy and, if asked, PyTorch and Paddle.")
    names = f"ops, whole steps or families: {', '.join(FAMILIES)} (default: all); or {_OWN}"
    bench.add_argument("ops", nargs="*", metavar="OP", help=names)
    bench.add_argument(
        "--peers",
        nargs="*",
        choices=_PEERS,
        help="also time these (default: both; torch alone from Python 3.14 on)",
    )
    bench.add_argument(
        "--variant", action="append", choices=VARIANTS, help="may be repeated (default: standard)"
    )
    bench.add_argument("--forward", action="store_true", help="also time the forward pass alone")
    bench.add_argument("--full", action="store_true", help="every variant, and --forward")
    bench.add_argument("--seed", type=_whole, default=0, help="draws shapes around the usual ones")
    bench.add_argument(
        "--time-limit",
        type=_whole,
        default=5,
        metavar="SECONDS",
        help="for a peer on one case of standard size (default: 5)",
    )
    bench.add_argument("--json", action="store_true", help="print JSON in place of the tables")
    bench.add_argument("--chart", type=Path, metavar="FILE", help="also draw a .png, .svg or .pdf")
    bench.set_defaults(run=_bench)

    command("ops", "Print which op takes which dtype.").set_defaults(run=_ops)
    return parser


_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE
_MODES = {"both": ("fwd", "rev"), "fwd": ("fwd",), "rev": ("rev",), "none": ()}
_PEERS = ("torch", "paddle")
_INSTALLABLE_PEERS = _PEERS if sys.version_info < (3, 14) else ("torch",)  # as in the extras
_OWN = "MODULE:NAME of a jaxops.testing.Op"
_PICTURES = (".png", ".svg", ".pdf")


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, got {text!r}")
    return int(text)


def _ops(options: argparse.Namespace) -> int:
    print(registry.dtype_table())
    return 0


def _load(name: str, option: str = "") -> Any:
    sys.path.insert(0, os.getcwd())  # as under `python -m`
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"cannot load {option}{name}: {error}") from None


def _own_op(name: str) -> Op:
    if not isinstance(op := _load(name), Op):
        raise ValueError(
            f"{name} is no jaxops.testing.Op; wrap it as Op(function, reference, samples)"
        )
    return op


def _ask_for_cpu_devices() -> None:
    """For the check of sharding. It is too late once JAX has run anything."""
    if jax.config.values["jax_num_cpu_devices"] < 0:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", 4)


# JAX would turn a KeyboardInterrupt inside a callback into an error, which counts as a finding.
@on_interrupt(signal.SIG_DFL)
def _check(options: argparse.Namespace) -> int:
    if any(":" in name for name in options.ops) or "sharding" in (options.check or ()):
        _ask_for_cpu_devices()
    ops: list[Any] = [
        _own_op(x) if ":" in x else registry.find(x) for x in options.ops or registry.OPS
    ]
    device = find_device(options.device)
    implementation = None
    if options.impl:
        if len(options.ops) != 1:
            raise ValueError("--impl needs exactly one OP")
        implementation = _load(options.impl, "--impl ")
        if not callable(implementation):
            raise ValueError(f"--impl {options.impl} is not a function; write MODULE:FUNCTION")
    reports = []
    for op in (progress := tqdm(ops, unit="op", delay=2, leave=False, disable=None)):
        progress.set_description(op.name)
        dtypes = options.dtype
        if dtypes and not options.ops:  # each op is checked in those that it has
            dtypes = [dtype for dtype in dtypes if dtype in op.dtypes]
        if dtypes != []:
            settings: Any = {
                "device": device,
                "modes": _MODES.get(options.modes),
                "seed": options.seed,
            }
            subject = op if isinstance(op, Op) else op.name
            reports.append(
                check_op(subject, implementation, dtypes=dtypes, checks=options.check, **settings)
            )
            jax.clear_caches()  # each executable maps memory, and a process has only so many maps
    passed = sum(map(bool, reports))
    if options.json:
        records = [{**dataclasses.asdict(one), "passed": one.passed} for one in reports]
        # JSON has no infinity; an error without bound is null, beside its failure.
        print(json.dumps(json.loads(json.dumps(records), parse_constant=lambda _: None), indent=2))
    else:
        print(f"{summary(reports)}\n\n{passed} passed, {len(reports) - passed} failed")
    return int(passed < len(reports))


def _bench_own(options: argparse.Namespace) -> int:
    unusable = (
        options.peers is not None
        or options.variant
        or options.full
        or options.chart
        or options.seed
    )
    if unusable or not all(":" in name for name in options.ops):
        raise ValueError(
            "an Op of your own is timed apart from jaxops's ops, and takes only --json"
        )
    found = BenchReport([row for name in options.ops for row in bench_op(_own_op(name)).rows])
    records = [dataclasses.asdict(row) | {"speedup": row.speedup} for row in found.rows]
    print(json.dumps({"rows": records}, indent=2) if options.json else found)
    return int(not found)


def _bench(options: argparse.Namespace) -> int:
    if any(":" in name for name in options.ops):
        return _bench_own(options)
    names = canonical_names(options.ops)
    peers = () if options.peers is None else dict.fromkeys(options.peers or _INSTALLABLE_PEERS)
    extras = {peer: peer for peer in peers} | ({"matplotlib": "plot"} if options.chart else {})
    for module, extra in extras.items():
        if importlib.util.find_spec(module) is None:
            where = "in a clone" + ", on Python 3.13 or earlier" * (module == "paddle")
            raise ValueError(f'{module} is missing; {where}, run pip install ".[{extra}]"')
    if (file := options.chart) and not (file.parent.is_dir() and file.suffix in _PICTURES):
        raise ValueError(f"--chart needs a {', '.join(_PICTURES)} file in a folder that exists")
    if peers:
        os.environ["JAX_PLATFORMS"] = "cpu"  # where the peers run; the workers inherit it
        jax.config.update("jax_platforms", "cpu")
    variants = VARIANTS if options.full else dict.fromkeys(options.variant or ["standard"])
    passes = ["forward", "backward"] if options.full or options.forward else ["backward"]
    chosen = list(cases(names, list(variants), options.seed))
    rows = list(measure(chosen, list(peers), passes, options.time_limit))
    if options.json:
        text = json.dumps(report.as_json(rows, options.seed), indent=2)
    else:
        text = report.as_markdown(rows, options.seed)
    try:
        print(text, flush=True)
    finally:  # a closed pipe does not cost the chart
        if file:
            _draw(rows, file)
    return int(any(row.failed for row in rows))


def _draw(rows: Sequence[Row], file: Path) -> None:
    try:
        from jaxops.bench.chart import chart  # matplotlib is an extra

        chart(rows).savefig(file)
    except Exception as error:
        raise OSError(f"the report is complete, but {file} was not drawn: {error}") from error


if __name__ == "__main__":
    sys.exit(main())
