"""The function that XLA calls for every kernel. It runs a loop's pieces on XLA's threads.

The caller takes pieces too, and waits only for those that have started, so a busy pool cannot
deadlock it. A helper that starts late finds none left, and touches nothing but the job.
"""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import abi, plans
from grads._kernels.cpu.compiled.loops.frame import (
    AFTER_VALUE,
    BAD_INDEX,
    BEFORE_VALUE,
    LAUNCH,
    NO_MEMORY,
    attribute,
    buffer,
    plan_of,
)
from grads._kernels.cpu.compiled.loops.memory import (
    address_of,
    atomic,
    call,
    free,
    inlined,
    malloc,
    span_at,
    stack_array,
    struct_at,
    symbol_address,
)

PIECES_PER_THREAD = 8  # so that a thread that starts late holds nobody up
MAX_LOOPS = 1024  # several times as many as there are
# What the process gives the handler: C functions, a message, and loops by number.
REGISTRY = abi.struct(
    helper=abi.POINTER,
    log=abi.POINTER,
    give_way=abi.POINTER,
    madvise=abi.POINTER,  # or 0, where there are no huge pages to ask for
    huge_pages=np.int64,
    no_memory=abi.POINTER,
    numbers=(np.int64, MAX_LOOPS),
    loops=(abi.POINTER, MAX_LOOPS),
)
REGISTRY_SYMBOL = "jaxops_registry"
_JOB = plans.integers("frame", "loop", "threads", "pieces", "taken", "done", "status", "owners")
_take, _finish, _disown = (atomic("add", _JOB, field) for field in ("taken", "done", "owners"))
_report = atomic("or", _JOB, "status")
_registry, _words = symbol_address(REGISTRY_SYMBOL), stack_array(8)
_JOB_BYTES, _MAX_DIGITS, _HUGE_PAGE = _JOB.itemsize, 21, 2**21
_VERSION_BYTES, _API_BYTES = abi.Api_Version.itemsize, abi.Api.itemsize
_CREATE_BYTES, _DESTROY_BYTES = abi.Error_Create_Args.itemsize, abi.Error_Destroy_Args.itemsize
_SCHEDULE_BYTES = abi.ThreadPool_Schedule_Args.itemsize
_COUNT_BYTES = abi.ThreadPool_NumThreads_Args.itemsize


@inlined
def _work(job: Any) -> None:
    piece = _take(job, 1)
    while piece < job.pieces:
        _report(job, call(job.loop, job.frame, piece, job.pieces, job.threads))
        _finish(job, 1)
        piece = _take(job, 1)


@inlined
def _release(job: Any) -> None:
    if _disown(job, -1) == 1:
        free(address_of(job))


def helper(address: int) -> int:
    job = struct_at(address, _JOB)
    _work(job)
    _release(job)
    return 0


@inlined
def _arguments(memory: int, dtype: Any, size: int) -> Any:
    arguments = struct_at(memory, dtype)
    arguments.struct_size, arguments.extension_start = size, 0
    return arguments


@inlined
def _succeeds(api: Any, function: int, arguments: Any) -> bool:
    error = call(function, address_of(arguments))
    if error:
        destroy = _arguments(_words(), abi.Error_Destroy_Args, _DESTROY_BYTES)
        destroy.error = error
        call(api.Error_Destroy, address_of(destroy))
    return error == 0


@inlined
def _run(frame: Any, api: Any, launch: Any, registry: Any) -> int:
    slot, threads = 0, 1
    while registry.numbers[slot] != launch.kernel:  # XLA finds only the names of registered loops
        slot += 1
    if launch.most_pieces > 1 and api.struct_size >= _API_BYTES:
        count = _arguments(_words(), abi.ThreadPool_NumThreads_Args, _COUNT_BYTES)
        count.ctx, count.num_threads = frame.ctx, _words()
        if _succeeds(api, api.ThreadPool_NumThreads, count):
            threads = min(span_at(count.num_threads, 1, np.int64)[0], launch.most_pieces)
    memory = malloc(_JOB_BYTES) if threads > 1 else 0
    if memory == 0:
        return call(registry.loops[slot], address_of(frame), 0, 1, 1)
    job = struct_at(memory, _JOB)
    job.frame, job.loop = address_of(frame), registry.loops[slot]
    job.threads, job.pieces = threads, min(threads * PIECES_PER_THREAD, launch.most_pieces)
    job.taken, job.done, job.status, job.owners = 0, 0, 0, threads
    for _ in range(threads - 1):
        task = _arguments(_words(), abi.ThreadPool_Schedule_Args, _SCHEDULE_BYTES)
        task.ctx, task.task, task.data = frame.ctx, registry.helper, memory
        if not _succeeds(api, api.ThreadPool_Schedule, task):
            _disown(job, -1)
    _work(job)
    while _finish(job, 0) < job.pieces:
        call(registry.give_way)  # the thread that it waits for may want this very core
    status = job.status
    _release(job)
    return status


@inlined
def _offender(frame: Any, launch: Any) -> int:
    """The least index if that is out of range, or else the greatest; as its bits."""
    narrow, wide = buffer(frame, 0, np.int32), buffer(frame, 0, np.int64)
    flip = -(2**63) if launch.is_unsigned else 0  # makes signed comparisons order unsigned numbers
    least, most = 2**63 - 1, -(2**63)
    for k in range(narrow.size):
        if launch.index_bytes == 8:
            value = wide[k]
        else:
            value = narrow[k] & 0xFFFFFFFF if launch.is_unsigned else np.int64(narrow[k])
        least, most = min(least, value ^ flip), max(most, value ^ flip)
    return (most if launch.low ^ flip <= least <= launch.high ^ flip else least) ^ flip


@inlined
def _append(text: Any, end: int, part: Any) -> int:
    letters = span_at(part.ptr, part.len, np.uint8)
    for k in range(part.len):
        text[end + k] = letters[k]
    return end + part.len


@inlined
def _append_number(text: Any, end: int, value: int, is_unsigned: bool) -> int:
    if value < 0 and not is_unsigned:
        text[end], end, value = ord("-"), end + 1, -value
    unit, ten = np.uint64(1), np.uint64(10)
    while np.uint64(value) // unit >= ten:
        unit *= ten
    while unit:
        text[end] = ord("0") + np.int64(np.uint64(value) // unit % ten)
        end, unit = end + 1, unit // ten
    return end


@inlined
def _message(frame: Any, launch: Any) -> int:
    """The address of a C string for the caller to free, or 0."""
    before = struct_at(attribute(frame, BEFORE_VALUE), abi.ByteSpan)
    after = struct_at(attribute(frame, AFTER_VALUE), abi.ByteSpan)
    size = before.len + _MAX_DIGITS + after.len + 1
    memory = malloc(size)
    if memory == 0:
        return 0
    text = span_at(memory, size, np.uint8)
    end = _append(text, 0, before)
    if launch.shows_value:
        end = _append_number(text, end, _offender(frame, launch), launch.is_unsigned)
    text[_append(text, end, after)] = 0
    return memory


@inlined
def _error(api: Any, code: int, message: int) -> int:
    arguments = _arguments(_words(), abi.Error_Create_Args, _CREATE_BYTES)
    arguments.message, arguments.errc = message, code
    return call(api.Error_Create, address_of(arguments))


@inlined
def _ask_for_huge_pages(frame: Any, launch: Any, registry: Any) -> None:
    """A large result is often fresh memory, whose small pages would each cost a fault."""
    if launch.fresh_bytes >= 2 * _HUGE_PAGE and registry.madvise:
        start = struct_at(span_at(frame.rets.rets, 1, np.int64)[0], abi.Buffer).data
        skipped = -start % _HUGE_PAGE
        size = (launch.fresh_bytes - skipped) // _HUGE_PAGE * _HUGE_PAGE
        call(registry.madvise, start + skipped, size, registry.huge_pages)


def handler(address: int) -> int:
    """Returns an `XLA_FFI_Error`, or 0."""
    frame = struct_at(address, abi.CallFrame)
    if frame.extension_start:
        query = struct_at(frame.extension_start, abi.Metadata_Extension)
        if query.extension_base.type == abi.METADATA_EXTENSION:
            metadata = struct_at(query.metadata, abi.Metadata)
            metadata.traits, version = 0, metadata.api_version
            version.struct_size, version.extension_start = _VERSION_BYTES, 0
            version.major_version, version.minor_version = abi.MAJOR, abi.MINOR
            return 0
    api, registry = struct_at(frame.api, abi.Api), struct_at(_registry(), REGISTRY)
    launch = plan_of(frame, LAUNCH, plans.LAUNCH)
    _ask_for_huge_pages(frame, launch, registry)
    status, error = _run(frame, api, launch, registry), 0
    if launch.gives_verdict:
        buffer(frame, frame.args.size, np.uint8)[0] = status & BAD_INDEX
    if status & BAD_INDEX and launch.raises | launch.logs:
        message = _message(frame, launch)
        if message == 0:
            status |= NO_MEMORY
        else:
            if launch.logs:
                call(registry.log, message)
            error = _error(api, abi.OUT_OF_RANGE, message) if launch.raises else 0
            free(message)
    if status & NO_MEMORY and not error:
        error = _error(api, abi.RESOURCE_EXHAUSTED, registry.no_memory)
    return error
