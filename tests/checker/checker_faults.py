"""Derivative rules with one planted mistake each."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from checker_rules import normal, with_jvp, with_slope, with_vjp
from jax import lax
from jax.custom_batching import custom_vmap


@dataclasses.dataclass(frozen=True)
class Fault:
    name: str
    function: Callable
    args: tuple
    modes: tuple[str, ...] = ("fwd", "rev")
    order: int = 1
    kind: str = "mismatch"
    cause: str | None = None  # asserted where given


def both(name, f, slope, x, **expected):
    return Fault(name, with_slope(f, slope), (x,), **expected)


def reverse(name, f, rule, *args, **expected):
    return Fault(name, with_vjp(f, rule), args, ("rev",), **expected)


X, Y, MANY = normal(6), normal(6, seed=1), normal(5000)
A, B = normal((3, 3)), normal((3, 3), seed=1)
Z, W = normal(4, "complex64"), normal(4, "complex64", seed=1)
HALF, BRAIN = X.astype("float16"), X.astype("bfloat16")
SPREAD = jnp.array([1e-6, 1e-3, 1.0, 1e3, 1e6], "float32")
REPEATS = np.array([0, 2, 2, 5], "int32")
sin, cos = jnp.sin, jnp.cos


def through(dtype, x):
    # Unlike a pair of casts, this rounding survives compilation.
    return lax.reduce_precision(x, jnp.finfo(dtype).nexp, jnp.finfo(dtype).nmant)


def sin_in_float32(x):
    return sin(x.astype("float32")).astype(x.dtype)


def cos_that_mixes_lanes():
    wrong = custom_vmap(cos)
    wrong.def_vmap(lambda size, batched, x: (jnp.broadcast_to(cos(x[0]), x.shape), True))
    return wrong


def cos_that_differs_under_jit(x):
    return cos(x) * (1.01 if isinstance(jnp.zeros(()), jax.core.Tracer) else 1)


def sin_with_another_value_in_its_rule():
    wrong = jax.custom_vjp(sin)
    wrong.defvjp(lambda x: (1.01 * sin(x), x), lambda x, g: (g * cos(x),))
    return wrong


def gather(x):
    return x[REPEATS]


# fmt: off
FAULTS = [
    # Slips in a formula
    both("sign", sin, lambda x: -cos(x), X, cause="sign"),
    both("factor of 2", jnp.square, lambda x: x, X, cause="factor"),
    both("0.1% too large", jnp.exp, lambda x: 1.001 * jnp.exp(x), X, cause="factor"),
    both("constant offset of 0.001", sin, lambda x: cos(x) + 1e-3, X),
    both("chain rule left out", lambda x: sin(x * x), lambda x: cos(x * x), X),
    both("product rule term left out", lambda x: x * sin(x), sin, X),
    both("evaluated at the output", jnp.tanh, lambda x: 1 - jnp.tanh(jnp.tanh(x)) ** 2, X),
    both("evaluated 0.001 away", sin, lambda x: cos(x + 1e-3), X),
    both("zero", sin, jnp.zeros_like, X, cause="zero"),
    both("wrong on one branch", jax.nn.leaky_relu, lambda x: (x > 0).astype(x.dtype), X),
    both("straight through a staircase", jnp.round, jnp.ones_like, 100 * X),
    both("exact gelu's slope for the tanh gelu", jax.nn.gelu,
         jax.vmap(jax.grad(lambda x: jax.nn.gelu(x, approximate=False))), X),
    both("softmax taken as elementwise", jax.nn.softmax,
         lambda x: jax.nn.softmax(x) * (1 - jax.nn.softmax(x)), X),
    Fault("stray stop_gradient", lambda x: x * lax.stop_gradient(x), (X,), cause="stop_gradient"),
    reverse("n for n - 1", lambda x: x.var(ddof=1), lambda x, g: g * 2 * (x - x.mean()) / x.size,
            MANY[:1000], cause="factor"),
    # Scale and size
    both("sign, outputs near 1e-12", lambda x: 1e-12 * sin(x), lambda x: -1e-12 * cos(x), X,
         cause="sign"),
    both("0.1%, inputs near 1e-6", jnp.square, lambda x: 2.002 * x, 1e-6 * X),
    both("0.1%, inputs near 1e6", jnp.log, lambda x: 1.001 / x, 1e6 * abs(X)),
    both("0.1% under an offset of 1e6", lambda x: 1e6 + sin(x), lambda x: 1.001 * cos(x), X),
    both("the smallest of mixed scales", jnp.square, lambda x: (2 * x).at[0].mul(1.01), SPREAD),
    both("only in the far tail", jnp.exp, lambda x: jnp.exp(jnp.maximum(x, -15)),
         jnp.array([-20.0, 0.0, 5.0], "float32")),
    both("one entry of 6, by 0.1%", sin, lambda x: cos(x).at[4].mul(1.001), X),
    Fault("one of 5000, by 0.1%, forward", with_slope(sin, lambda x: cos(x).at[77].mul(1.001)),
          (MANY,), ("fwd",)),
    reverse("one entry of 5000, by 0.1%, under a sum", lambda x: sin(x).sum(),
            lambda x, g: g * cos(x).at[77].mul(1.001), MANY),
    reverse("last entry of 5000 dropped", sin, lambda x, g: (g * cos(x)).at[-1].set(0), MANY),
    # Gradient sent to the wrong place
    reverse("shifted by one", lambda x: 2 * x, lambda x, g: 2 * jnp.roll(g, 1), X),
    reverse("two of 5000 swapped", lambda x: 2 * x,
            lambda x, g: 2 * g.at[3].set(g[4000]).at[4000].set(g[3]), MANY),
    reverse("permutation not inverted", jnp.sort, lambda x, g: g[jnp.argsort(x)], X),
    reverse("duplicates overwritten", gather, lambda x, g: jnp.zeros_like(x).at[REPEATS].set(g), X),
    reverse("cumsum not reversed", jnp.cumsum, lambda x, g: jnp.cumsum(g), X, cause="transpose"),
    reverse("matrix not transposed", lambda x: A @ x, lambda x, g: A @ g, X[:3], cause="transpose"),
    reverse("gradient of det transposed", jnp.linalg.det,
            lambda a, g: g * jnp.linalg.det(a) * jnp.linalg.inv(a), A, cause="transpose"),
    reverse("summed over the wrong axis", lambda x: A + x[None], lambda x, g: g.sum(1), X[:3]),
    reverse("mean for sum", lambda x: A + x[None], lambda x, g: g.mean(0), X[:3], cause="factor"),
    reverse("overwritten entry keeps its gradient", lambda x: x.at[2].set(0), lambda x, g: g, X),
    # Several arguments and results
    reverse("cotangents swapped", jnp.multiply, lambda x, y, g: (g * x, g * y), X, Y),
    reverse("third argument of three", lambda x, y, z: x * y + z,
            lambda x, y, z, g: (g * y, g * x, 1.001 * g), X, Y, X),
    reverse("small argument beside a large one", lambda x, y: 1e3 * x + 1e-3 * sin(y),
            lambda x, y, g: (1e3 * g, -1e-3 * g * cos(y)), X, Y, cause="sign"),
    reverse("one leaf of a dictionary", lambda p: p["w"] * p["b"],
            lambda p, g: {"w": g * p["b"], "b": g}, {"w": X, "b": Y}),
    reverse("one result ignored", lambda x: (sin(x), 1e-5 * cos(x)), lambda x, g: g[0] * cos(x), X),
    Fault("tangent of one argument ignored", with_jvp(jnp.matmul, lambda a, b, da, db: da @ b),
          (A, B), cause="zero"),
    # The cotangent itself
    reverse("cotangent ignored", lambda x: sin(x).sum(), lambda x, g: cos(x), X, cause="nonlinear"),
    reverse("absolute value of the cotangent", sin, lambda x, g: abs(g) * cos(x), X,
            cause="nonlinear"),
    reverse("cotangent of another dtype", sin, lambda x, g: (g * cos(x)).astype("float16"), X,
            kind="type"),
    reverse("cotangent of another shape", jnp.sum, lambda x, g: g[None], X, kind="type"),
    # Complex numbers
    both("conjugated slope", sin, lambda z: cos(z).conj(), Z, cause="conjugate"),
    reverse("PyTorch's convention", lambda z: (z * z.conj()).real, lambda z, g: 2 * g * z, Z,
            cause="conjugate"),
    reverse("conj taken as holomorphic", lambda z: W * z.conj(), lambda z, g: W * g, Z,
            cause="conjugate"),
    reverse("imaginary part dropped", lambda z: W * z, lambda z, g: (W * g).real + 0j, Z),
    # Precision
    both("1% in bfloat16", sin, lambda x: 1.01 * cos(x), BRAIN),
    both("0.3% in float16", sin, lambda x: 1.003 * cos(x), HALF),
    both("only in float16", sin, lambda x: cos(x) * (1.1 if x.dtype == "float16" else 1), HALF,
         kind="precision"),
    both("float32 rule rounded to bfloat16", sin, lambda x: through("bfloat16", cos(x)), X),
    both("0.1% with a cast to float32 inside", sin_in_float32, lambda x: 1.001 * cos(x), X),
    Fault("bfloat16 scatter-add stalls", lambda x: x[np.zeros(1000, "int32")], (BRAIN,),
          kind="precision", cause="lost accumulation"),
    both("overflow inside the rule", jnp.arcsinh, lambda x: lax.rsqrt(x * x + 1), 3000 * HALF,
         kind="precision"),
    Fault("NaN from the unused branch of where", lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), (X,),
          kind="non-finite"),
    # Right to first order
    both("slope held constant", sin, lambda x: lax.stop_gradient(cos(x)), X, order=2),
    both("0.1% at second order", sin, with_slope(cos, lambda x: -1.001 * sin(x)), X, order=2),
    reverse("cotangent held constant", sin, lambda x, g: lax.stop_gradient(g) * cos(x), X, order=2),
    reverse("mixed second derivative lost", jnp.multiply,
            lambda x, y, g: (g * lax.stop_gradient(y), g * x), X, Y, order=2),
    Fault("third derivative has the wrong sign",
          with_slope(sin, with_slope(cos, with_slope(lambda x: -sin(x), cos))),
          (X,), ("fwd",), order=3),
    # Values and transforms
    Fault("rule returns another value", sin_with_another_value_in_its_rule(), (X,), ("rev",),
          kind="value"),
    reverse("vmap mixes lanes", sin, lambda x, g: g * cos_that_mixes_lanes()(x), X, kind="vmap"),
    reverse("jit takes another path", sin, lambda x, g: g * cos_that_differs_under_jit(x), X),
]
# fmt: on
