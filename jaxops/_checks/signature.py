"""The decorator of every public op: it records the op's dtypes and accepts Paddle's spellings."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar, cast, overload

import jax
import numpy as np

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

DTYPES: dict[str, tuple[str, ...]] = {}
OP_ALIASES = {"broadcast_to": "expand", "inverse": "inv"}
# The `name=` of the call in progress. It is no part of the key of a jit cache.
CALL_NAME: ContextVar[str | None] = ContextVar("jaxops_call_name", default=None)

# PyTorch's keyword for a parameter, in every op that has the parameter.
_ALIASES = {"x": "input", "arr": "input", "y": "other", "axis": "dim"}
# Paddle's keywords that mean nothing in JAX: the default, which is accepted, and the remedy.
_REFUSED = {
    "out": (None, "JAX arrays are immutable; use the result, and jit's donate_argnums for memory"),
    "device": (None, "use jax.device_put on the result, or call under jax.default_device"),
    "requires_grad": (False, "differentiate a function of the result with jax.grad"),
    "pin_memory": (False, "use jax.device_put with a sharding whose memory_kind is 'pinned_host'"),
}


class PublicOp(Protocol[P, R]):
    """An op to a type checker. ParamSpec cannot add keywords, so calls with them go unchecked."""

    __name__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def __call__(self, *args: Any, name: str | None, **kwargs: Any) -> R: ...
    @overload
    def __call__(self, *args: Any, dim: Any, **kwargs: Any) -> R: ...
    @overload
    def __call__(self, *args: Any, input: Any, **kwargs: Any) -> R: ...
    @overload
    def __call__(self, *args: Any, other: Any, **kwargs: Any) -> R: ...


class Form(NamedTuple):
    """A second signature under an op's name, which computes something else."""

    is_meant: Callable[[Arguments, Keywords], bool]
    function: Callable[..., Any]


def public_op(
    *,
    dtypes: tuple[str, ...],
    aliases: Mapping[str, str] | None = None,
    refuses: Mapping[str, str] | None = None,
    reorder: Callable[[str, Arguments, Keywords], Arguments] | None = None,
    trailing: tuple[str, ...] = ("name",),
    other_form: Form | None = None,
) -> Callable[[Callable[P, R]], PublicOp[P, R]]:
    """Make a function a public op.

    Args:
        dtypes: What `supported_dtypes` answers.
        aliases: Further keywords, each with the parameter that it stands for.
        refuses: Keywords that would mislead in this op, each with the reason and the remedy.
        reorder: Puts the positional arguments of a call in the function's order.
        trailing: What Paddle takes by position after the function's own parameters.
        other_form: Takes the calls that are meant for it; see `form_of`.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        title = function.__name__
        DTYPES[title] = dtypes
        return _with_spellings(title, function, aliases, refuses, reorder, trailing, other_form)

    return decorate


def form_of(
    title: str, is_meant: Callable[[Arguments, Keywords], bool], aliases: Mapping[str, str]
) -> Callable[[Callable[..., Any]], Form]:
    """Make a function the `other_form` of the op `title`."""
    return lambda function: Form(is_meant, _with_spellings(title, function, aliases))


def _with_spellings(
    title: str,
    function: Callable[..., Any],
    aliases: Mapping[str, str] | None,
    refuses: Mapping[str, str] | None = None,
    reorder: Callable[[str, Arguments, Keywords], Arguments] | None = None,
    trailing: tuple[str, ...] = ("out",),
    other: Form | None = None,
) -> Callable[..., Any]:
    signature = inspect.signature(function)
    own = frozenset(signature.parameters)
    positional = [p.name for p in signature.parameters.values() if p.kind < p.VAR_POSITIONAL]
    count = len(positional)
    targets = {_ALIASES[key]: key for key in own & _ALIASES.keys()} | dict(aliases or {})

    def translate(args: Arguments, kwargs: Keywords) -> Keywords:
        """The function's own keywords, and `name`."""
        if len(args) > (most := count + len(trailing)):
            raise TypeError(f"{title}: takes up to {most} arguments in order, got {len(args)}")
        given, keywords = {key: key for key in positional[: len(args)]}, {}
        for key, value in (*zip(trailing, args[count:], strict=False), *kwargs.items()):
            if refuses and key in refuses:
                raise TypeError(f"{title}: {key}= is not supported; {refuses[key]}")
            target = key if key in own else targets.get(key, key)
            if target in given:
                raise TypeError(f"{title}: got both {given[target]} and {key}; give only one")
            given[target] = key
            if target in own or key == "name":
                keywords[target] = value
            elif key not in _REFUSED:
                hint = _did_you_mean(key, [*own, *targets, "name"])
                raise TypeError(f"{title}: unknown keyword {key!r}.{hint}")
            elif value is not _REFUSED[key][0]:
                raise TypeError(f"{title}: {key}= is not supported; {_REFUSED[key][1]}")
        return keywords

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if other and other.is_meant(args, kwargs):
            return other.function(*args, **kwargs)
        if reorder:
            args = reorder(title, args, kwargs)
        if len(args) <= count and (not kwargs or own.issuperset(kwargs)):
            return function(*args, **kwargs)
        kwargs = translate(args, kwargs)
        if (name := kwargs.pop("name", None)) is None:
            return function(*args[:count], **kwargs)
        return _call_named(title, name, function, args[:count], kwargs)

    cast(Any, call).__signature__ = _extended(signature, trailing)
    return call


def _extended(signature: inspect.Signature, trailing: tuple[str, ...]) -> inspect.Signature:
    """The signature that `help` shows. Without `**aliases`, jit refuses `static_argnames="dim"`."""
    new = inspect.Parameter
    own = dict(signature.parameters)  # which may hold a trailing one as a keyword
    kind = new.POSITIONAL_OR_KEYWORD
    added = [own.pop(key, new(key, kind, default=None)).replace(kind=kind) for key in trailing]
    parameters = [*own.values(), *added, new("aliases", new.VAR_KEYWORD)]
    return signature.replace(parameters=sorted(parameters, key=lambda p: p.kind))


def _call_named(
    title: str, name: Any, function: Callable[..., R], args: Arguments, kwargs: Keywords
) -> R:
    if not isinstance(name, str):
        raise TypeError(
            f"{title}: name must be a string or None, got {type(name).__name__}; "
            "check the number of positional arguments, and under jit make name static"
        )
    token = CALL_NAME.set(name)
    try:
        with jax.named_scope(name):
            return function(*args, **kwargs)
    except Exception as error:
        if error.args and isinstance(error.args[0], str):
            error.args = (with_call_name(error.args[0]), *error.args[1:])
        raise
    finally:
        CALL_NAME.reset(token)


def with_call_name(message: str) -> str:
    """`message` with the `name=` of the call in progress, if there is one, and only once."""
    name = CALL_NAME.get()
    label = f" (name={name!r})"
    return message if name is None or label in message else message + label


def axis_before_index(title: str, args: Arguments, kwargs: Keywords) -> Arguments:
    """Accept PyTorch's `(x, dim, index)`: an integer, then an array. Two integers keep Paddle's."""
    if len(args) == 2 and "index" in kwargs:
        return (args[0], kwargs.pop("index"), args[1]) if is_integer(args[1]) else args
    if len(args) < 3 or is_integer(args[2]):
        return args
    x, second, third, *rest = args
    if is_integer(second):
        return (x, third, second, *rest)
    # A traced axis is left to the op, whose error says to make it static.
    if getattr(second, "ndim", None) == 0 and not isinstance(third, jax.core.Tracer):
        raise TypeError(f"{title}: cannot tell the index from the axis; give the axis as an int")
    return args


def is_integer(value: Any) -> bool:
    return isinstance(value, (int, np.integer))


def sizes_one_by_one(title: str, args: Arguments, kwargs: Keywords) -> Arguments:
    """Accept PyTorch's `(x, 2, 3)` for `(x, (2, 3))`."""
    if len(args) < 3 or args[2] is None or isinstance(args[2], str):  # the third is a name
        return args
    return args[0], args[1:]


def _did_you_mean(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def canonical_name(name: str) -> str:
    """The name under which an op is defined, from any of its names."""
    short = str(name).removeprefix("linalg.")
    if (found := OP_ALIASES.get(short, short)) not in DTYPES:
        hint = _did_you_mean(short, [*DTYPES, *OP_ALIASES])
        raise ValueError(f"unknown op {name!r}.{hint} The ops are: {', '.join(sorted(DTYPES))}")
    return found


def supported_dtypes(op_name: str) -> tuple[str, ...]:
    """The names of the dtypes that an op takes. The 64-bit ones need `jax_enable_x64`.

    Ops that only move data also list int4, the float8 types and "key", for PRNG keys.

    Examples:
        >>> "float32" in jaxops.supported_dtypes("bitwise_and")
        False
    """
    return DTYPES[canonical_name(op_name)]
