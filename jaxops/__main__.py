"""The command line: check, bench and ops."""

import argparse
import dataclasses
import json
import os
import pkgutil
import sys
from collections.abc import Sequence

from tqdm import tqdm

from jaxops import _dtypes, registry
from jaxops.testing._conformance import check_op, find_device
from jaxops.testing._op_report import summary


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jaxops", description="PaddlePaddle's ops for JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, description=description)

    check = command("check", "Check values against NumPy and gradients against finite differences.")
    check.add_argument("ops", nargs="*", metavar="OP", help="the ops to check (default: all)")
    check.add_argument("--impl", metavar="MODULE:FUNCTION", help="check your own version of one op")
    check.add_argument(
        "--dtype", action="append", choices=_dtypes.ALL, metavar="DTYPE", help="may be repeated"
    )
    check.add_argument("--device", help="such as cpu or gpu:1 (default: JAX's)")
    check.add_argument(
        "--modes", choices=_MODES, default="both", help="which derivatives to check (default: both)"
    )
    check.add_argument("--seed", type=_seed, default=0, help="draws other shapes and values")
    check.add_argument("--json", action="store_true", help="print JSON in place of the table")
    check.set_defaults(run=_check)

    command("ops", "Print which op takes which dtype.").set_defaults(run=_ops)

    options = parser.parse_args(argv)
    try:
        return options.run(options)
    except (ValueError, OSError) as error:
        parser.exit(2, f"jaxops: error: {error}\n")


_MODES = {"both": ("fwd", "rev"), "fwd": ("fwd",), "rev": ("rev",), "none": ()}


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of 0 or more, got {text!r}")
    return int(text)


def _ops(options: argparse.Namespace) -> int:
    print(registry.dtype_table())
    return 0


def _check(options: argparse.Namespace) -> int:
    ops = [registry.find(name) for name in options.ops or registry.OPS]
    device = find_device(options.device)
    implementation = None
    if options.impl:
        if len(options.ops) != 1:
            raise ValueError("--impl needs exactly one OP")
        sys.path.insert(0, os.getcwd())  # as under `python -m`
        try:
            implementation = pkgutil.resolve_name(options.impl)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(f"cannot load --impl {options.impl}: {error}") from None
        if not callable(implementation):
            raise ValueError(f"--impl {options.impl} is not a function; write MODULE:FUNCTION")
    reports = []
    for op in (progress := tqdm(ops, unit="op", delay=2, leave=False)):
        progress.set_description(op.name)
        dtypes = options.dtype
        if dtypes and not options.ops:  # each op is checked in those that it has
            dtypes = [dtype for dtype in dtypes if dtype in op.dtypes]
        if dtypes != []:
            settings = {"device": device, "modes": _MODES[options.modes], "seed": options.seed}
            reports.append(check_op(op.name, implementation, dtypes=dtypes, **settings))
    passed = sum(map(bool, reports))
    if options.json:
        records = [{**dataclasses.asdict(report), "passed": report.passed} for report in reports]
        # JSON has no infinity; an error without bound is null, beside its failure.
        print(json.dumps(json.loads(json.dumps(records), parse_constant=lambda _: None), indent=2))
    else:
        print(f"{summary(reports)}\n\n{passed} passed, {len(reports) - passed} failed")
    return int(passed < len(reports))


if __name__ == "__main__":
    sys.exit(main())
