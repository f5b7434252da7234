"""Runs the planted faults and the right functions through jaxops's checker and through JAX's."""

import argparse
import collections
import warnings
from functools import partial

import checker_held_out
import jax
from checker_faults import FAULTS
from checker_right_functions import DTYPES, RIGHT_FUNCTIONS, scales_for
from jax import test_util
from tqdm import tqdm

from jaxops.testing import check_grads

CHECKERS = {"jaxops": check_grads, "jax.test_util": test_util.check_grads}


def fault_calls():
    for fault in FAULTS:
        yield fault.name, (fault.function, fault.args, fault.order, fault.modes)


def right_calls(dtype):
    for right in RIGHT_FUNCTIONS:
        for scale in scales_for(dtype):
            yield f"{right.name} at {scale:g}", (*right.at(dtype, scale), 1)


def held_out_calls(builders):
    for name, build in builders.items():
        case = build()
        with jax.enable_x64(case.x64):  # which holds until the caller asks for the next
            yield name, (case.function, jax.device_put(case.args), case.order, case.modes)


GROUPS = {
    "faults": fault_calls,
    **{dtype: partial(right_calls, dtype) for dtype in DTYPES},
    "held-out-wrong": partial(held_out_calls, checker_held_out.WRONG),
    "held-out-right": partial(held_out_calls, checker_held_out.RIGHT),
}


def rejects(checker, call):
    """Any exception counts, which is generous to a checker that merely crashes on a fault."""
    try:
        with warnings.catch_warnings(action="ignore"):
            checker(*call)
    except Exception:
        return True
    return False


def score(group):
    is_faulty, rejected = group in ("faults", "held-out-wrong"), collections.Counter()
    with jax.enable_x64(group == "float64"):
        for name, call in tqdm(GROUPS[group](), group, leave=False, disable=None):
            verdicts = {label: rejects(checker, call) for label, checker in CHECKERS.items()}
            rejected.update(verdicts, cases=1)
            if verdicts["jaxops"] != is_faulty:
                print(f"wrong verdict from jaxops: {name}")
    counts = ", ".join(f"{label} {rejected[label]}" for label in CHECKERS)
    print(
        f"{group}: {rejected['cases']} cases; {'caught' if is_faulty else 'false alarms'}: {counts}"
    )
    jax.clear_caches()  # thousands of compiled programs would exhaust the process's memory maps


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GROUPS, help="one row of the table (default: all)")
    only = parser.parse_args().only
    for group in [only] if only else GROUPS:
        score(group)
