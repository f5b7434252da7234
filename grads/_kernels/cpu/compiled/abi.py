"""The structs of XLA's foreign function interface that the bridge uses, as NumPy dtypes.

Names are those of `xla/ffi/api/c_api.h`, less `XLA_FFI_`. A struct may stop short of its last
fields, since XLA only appends to them.
"""

import re
from pathlib import Path
from typing import Any

import jax.ffi
import numpy as np

# The version that these structs follow. XLA refuses a handler whose version it has given up.
MAJOR, MINOR = 0, 3
METADATA_EXTENSION = 1
RESOURCE_EXHAUSTED, OUT_OF_RANGE = 8, 11

POINTER, ENUM = np.int64, np.int32


def struct(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


def _sized(**fields: Any) -> np.dtype:
    return struct(struct_size=np.int64, extension_start=POINTER, **fields)


Api_Version = _sized(major_version=np.int32, minor_version=np.int32)
Metadata = struct(struct_size=np.int64, api_version=Api_Version, traits=np.uint32)
Extension_Base = struct(struct_size=np.int64, type=ENUM, next=POINTER)
Metadata_Extension = struct(extension_base=Extension_Base, metadata=POINTER)
Buffer = _sized(dtype=ENUM, data=POINTER, rank=np.int64, dims=POINTER)
ByteSpan = struct(ptr=POINTER, len=np.int64)
Array = struct(dtype=ENUM, size=np.int64, data=POINTER)
Args = _sized(size=np.int64, types=POINTER, args=POINTER)
Rets = _sized(size=np.int64, types=POINTER, rets=POINTER)
Attrs = _sized(size=np.int64, types=POINTER, names=POINTER, attrs=POINTER)
CallFrame = _sized(api=POINTER, ctx=POINTER, stage=ENUM, args=Args, rets=Rets, attrs=Attrs)
Error_Create_Args = _sized(message=POINTER, errc=ENUM)
Error_Destroy_Args = _sized(error=POINTER)
ThreadPool_Schedule_Args = _sized(ctx=POINTER, task=POINTER, data=POINTER)
ThreadPool_NumThreads_Args = _sized(ctx=POINTER, num_threads=POINTER)
Api = _sized(
    api_version=Api_Version,
    internal_api=POINTER,
    Error_Create=POINTER,
    Error_GetDetails=POINTER,
    Error_Destroy=POINTER,
    unused=(POINTER, 8),
    ThreadPool_Schedule=POINTER,
    ThreadPool_NumThreads=POINTER,
)


def header() -> str:
    return Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")


def installed_version() -> tuple[int, ...]:
    """The major and minor version of the installed jaxlib's interface."""
    return tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header())))
