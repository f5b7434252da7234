"""Prints the time and the memory that a first check of a large function takes, with defaults."""

import argparse
import resource
import time

import jax
import jax.numpy as jnp
from checker_rules import normal

from jaxops.testing import check_grads

FUNCTIONS = {"tanh": jnp.tanh, "softmax": jax.nn.softmax, "sum": lambda x: jnp.sin(x).sum()}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("function", choices=FUNCTIONS)
    parser.add_argument("size", type=int)
    options = parser.parse_args()
    x = normal(options.size).block_until_ready()
    start = time.perf_counter()
    check_grads(FUNCTIONS[options.function], (x,))
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts in KiB
    print(f"{options.function} of {options.size}: {seconds:.1f} s, process peak {peak:.0f} MiB")
