"""Pointers, structs and atomics for Numba, which has none of its own."""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, make_attribute_wrapper, models, register_model

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
malloc: Any = types.ExternalFunction("malloc", types.int64(types.int64))
free: Any = types.ExternalFunction("free", types.void(types.int64))

# Always inlined, so that cached kernels share no symbol; and with no allocator or exceptions.
OPTIONS = {"error_model": "numpy", "_nrt": False}


def inlined(function: Callable[..., Any]) -> Any:
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, **options, **OPTIONS)


def low_level(typer: Callable[..., Any]) -> Any:
    """An intrinsic whose `typer` gives the result type and `emit(context, builder, *values)`."""

    def typed(_: Any, *given: Any) -> Any:
        kinds = [types.int64 if isinstance(kind, types.Integer) else kind for kind in given]
        result, emit = typer(*kinds)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            emitted = emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if result == types.void else emitted

        return result(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typed)


class Span(types.Type):
    """A flat array. Unlike Numba's, it does not wrap negative subscripts, which costs a branch."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(Span)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, kind: Span) -> None:
        members = [("data", types.CPointer(kind.dtype)), ("size", types.int64)]
        super().__init__(manager, kind, members)


make_attribute_wrapper(Span, "size", "size")


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Subscript(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(args[0], Span):
            return None
        span, dtype = args[0], args[0].dtype
        return dtype(span, types.int64) if len(args) == 2 else types.void(span, types.int64, dtype)


def element(context: Any, builder: Any, span: Any, at: Any, count: Any = None) -> Any:
    """A pointer to `count` elements, which are checked if Numba's bounds checking is on."""
    if context.enable_boundscheck:
        last = at if count is None else builder.sub(builder.add(at, count), I64(1))
        with builder.if_then(builder.icmp_signed(">=", last, at)):
            for end in (at, last):
                cgutils.do_boundscheck(context, builder, end, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [at], inbounds=True)


@lower_builtin(operator.getitem, Span, types.Integer)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(element(context, builder, *values))


@lower_builtin(operator.setitem, Span, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], element(context, builder, *values[:2]))


@low_level
def span_at(address: Any, size: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, address: Any, size: Any, _: Any) -> Any:
        pointer = builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer())
        return cgutils.make_anonymous_struct(builder, [pointer, size])

    return Span(kind.dtype), emit


def stack_array(size: int) -> Any:
    """A function that gives the address of `size` words, which last until its caller returns."""

    def emit(context: Any, builder: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, I64, size), I64)

    return intrinsic(lambda _: (types.int64(), lambda context, builder, *_: emit(context, builder)))


@low_level
def struct_at(address: Any, kind: Any) -> Any:
    return kind.dtype, lambda context, builder, address, _: builder.inttoptr(
        address, context.get_value_type(kind.dtype)
    )


@low_level
def address_of(struct: Any) -> Any:
    return types.int64, lambda context, builder, pointer: builder.ptrtoint(pointer, I64)


def symbol_address(name: str) -> Any:
    """A function that gives the address of a symbol. Cached code can hold a name, no address."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        known = builder.module.globals.get(name)
        return builder.ptrtoint(known or ir.GlobalVariable(builder.module, I8, name), I64)

    return intrinsic(lambda _: (types.int64(), generate))


@low_level
def call(function: Any, *arguments: Any) -> Any:
    """Call the C function at an address, with and for words."""

    def emit(context: Any, builder: Any, function: Any, *words: Any) -> Any:
        kind = ir.FunctionType(I64, [I64] * len(words)).as_pointer()
        return builder.call(builder.inttoptr(function, kind), words)

    return types.int64, emit


def atomic(operation: str, dtype: Any, field: str) -> Any:
    """A function that updates a word in a struct of `dtype`, and gives its old value."""

    def emit(context: Any, builder: Any, struct: Any, operand: Any) -> Any:
        address = builder.add(builder.ptrtoint(struct, I64), I64(dtype.fields[field][1]))
        pointer = builder.inttoptr(address, I64.as_pointer())
        return builder.atomic_rmw(operation, pointer, operand, "seq_cst")

    return low_level(lambda struct, operand: (types.int64, emit))


@low_level
def copy(target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    def emit(
        context: Any, builder: Any, target: Any, to: Any, source: Any, start: Any, n: Any
    ) -> None:
        ends = element(context, builder, target, to, n), element(context, builder, source, start, n)
        cgutils.raw_memcpy(builder, *ends, n, context.get_abi_sizeof(ends[0].type.pointee))

    return types.void, emit


@low_level
def clear(span: Any, start: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, span: Any, start: Any, count: Any) -> None:
        first = element(context, builder, span, start, count)
        size = builder.mul(count, I64(context.get_abi_sizeof(first.type.pointee)))
        cgutils.memset(builder, first, size, 0)

    return types.void, emit


@low_level
def prefetch(span: Any, at: Any) -> Any:
    """Start to load an element into the cache. It is harmless outside the span."""

    def emit(context: Any, builder: Any, span: Any, at: Any) -> None:
        pointer = builder.bitcast(
            builder.gep(builder.extract_value(span, 0), [at]), I8.as_pointer()
        )
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])

    return types.void, emit
