"""Compiles loops with Numba, keeps them on disk, and makes them known to XLA."""

import ctypes
import hashlib
import importlib
import logging
import mmap
import os
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.ffi
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

from grads._kernels.cpu.compiled import abi
from grads._kernels.cpu.compiled.loops import handler
from grads._kernels.cpu.compiled.loops.memory import OPTIONS, inlined, struct_at

_LOOP: Any = None  # each compiled copy of `_entry` has its own


def _entry(frame: int, piece: int, pieces: int, threads: int) -> int:
    return _LOOP(struct_at(frame, abi.CallFrame), piece, pieces, threads)


def _fingerprint() -> str:
    """Of all that machine code depends on. Numba itself notices changes to one file only."""
    package = Path(__file__).parents[3]  # loops share formulas with the rest of it
    sources = [path.read_bytes() for path in sorted(package.rglob("*.py"))]
    config: Any = numba.config
    processor = config.CPU_NAME or llvm.get_host_cpu_name(), config.CPU_FEATURES
    machine = processor, config.BOUNDSCHECK, config.OPT
    return hashlib.sha256(repr((sources, machine, numba.__version__)).encode()).hexdigest()[:12]


class _QuickCache(FunctionCache):
    """Numba's disk cache, less the half second in which it first loads the compiler and SciPy."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        return super().load_overload(signature, context.subtarget(refresh=lambda: None))


def _compiled(function: Callable[..., int], name: str, **constants: Any) -> Any:
    """A C function of words.

    It gets a cache file of its own by its name, since processes that add to one file at the same
    time can mix its entries up. Constants are globals, which are no part of Numba's key.
    """
    copy = types.FunctionType(function.__code__, {**function.__globals__, **constants})
    copy.__qualname__ = f"{name}_{_FINGERPRINT}"
    signature = (numba.int64,) * function.__code__.co_argcount, numba.int64
    compiled = CFunc(copy, signature, {}, dict(OPTIONS))
    try:
        compiled._cache = _QuickCache(copy)
        compiled.compile()
    except (RuntimeError, OSError):  # no folder takes the cache
        return numba.cfunc(numba.int64(*signature[0]), **OPTIONS)(copy)
    return compiled


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)
def _log(message: bytes) -> int:
    logging.getLogger("jaxops").error(message.decode().partition(": ")[2])  # less the error's type
    return 0


_FINGERPRINT = _fingerprint()
_NO_MEMORY = ctypes.create_string_buffer(b"jaxops: a kernel ran out of memory")
_registry = np.zeros((), handler.REGISTRY)
llvm.add_symbol(handler.REGISTRY_SYMBOL, _registry.ctypes.data)
_helper, _handler = (_compiled(f, f.__name__) for f in (handler.helper, handler.handler))
_registry["helper"], _registry["no_memory"] = _helper.address, ctypes.addressof(_NO_MEMORY)
_registry["log"] = ctypes.cast(_log, ctypes.c_void_p).value
_give_way = (
    ctypes.cdll.kernel32.SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
)
_registry["give_way"] = ctypes.cast(_give_way, ctypes.c_void_p).value
if hasattr(mmap, "MADV_HUGEPAGE"):
    _registry["madvise"] = ctypes.cast(ctypes.CDLL(None).madvise, ctypes.c_void_p).value
    _registry["huge_pages"] = mmap.MADV_HUGEPAGE
_loops: dict[str, Any] = {}
_lock = threading.Lock()


def announce(name: str) -> None:
    """Register the handler under a name. XLA raises if it has given up our version of its API."""
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(_handler.ctypes), platform="cpu")


def load(module: str, *variant: str) -> tuple[str, int]:
    """The name and number of the loop `build(*variant)` of a module in `loops`."""
    name = "_".join(("jaxops", *module.split("."), *variant))
    number = int(hashlib.sha256(name.encode()).hexdigest()[:15], 16)  # the same in every process
    with _lock:
        if name not in _loops:
            loop = importlib.import_module(f"{__package__}.loops.{module}").build(*variant)
            slot, compiled = len(_loops), _compiled(_entry, name, _LOOP=inlined(loop))
            _registry["loops"][slot], _registry["numbers"][slot] = compiled.address, number
            _loops[name] = compiled
            announce(name)
    return name, number
