"""Functions from jax.numpy, jax.nn and jax.scipy, whose derivatives are taken to be right."""

import dataclasses
import zlib
from collections.abc import Callable

import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import nn
from jax.scipy import special, stats

DTYPES = ("float16", "bfloat16", "float32", "float64")
SCALES = (1e-6, 1e-3, 1.0, 1e3, 1e6)
# float16 has normal numbers only from 6e-5 to 65504, and squares must fit too.
FLOAT16_SCALES = (0.03, 0.2, 1.0, 5.0, 30.0)


@dataclasses.dataclass(frozen=True)
class Right:
    name: str
    function: Callable
    points: tuple[str, ...]
    # Beyond this range the function overflows or leaves its domain. What is left of the scale
    # then multiplies the result.
    input_scales: tuple[float, float]
    needs_lapack: bool

    def at(self, dtype, scale):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        inner = float(np.clip(scale, *self.input_scales))
        values = _distinct_values(rng, len(self.points))
        args = tuple(
            jnp.asarray(inner * POINTS[point](x), dtype)
            for point, x in zip(self.points, values, strict=True)
        )

        def scaled(*args):
            # JAX has no half-precision LAPACK, so a user would write these casts.
            wide = jnp.promote_types(args[0].dtype, "float32") if self.needs_lapack else None
            result = self.function(*(x.astype(wide) if wide else x for x in args))
            return (result.astype(args[0].dtype) if wide else result) * (scale / inner)

        return scaled, args


def _distinct_values(rng, count):
    """3×3 arrays with sizes from 0.2 to 0.9, no two alike even in bfloat16, so without ties."""
    sizes = rng.permutation(np.linspace(0.2, 0.9, 9 * count)) + rng.uniform(0, 0.004, 9 * count)
    return (sizes * rng.permutation(np.resize([1, -1], sizes.size))).reshape(count, 3, 3)


POINTS = {
    "any": lambda x: x,
    "positive": np.abs,
    "above one": lambda x: 1 + np.abs(x),
    "vector": np.ravel,
    "definite": lambda x: x @ x.T / 4 + np.diag([1.0, 1.5, 2.0]),
}


def _group(namespace, names, points=("any",), low=1e-6, high=1e6, lapack=False):
    """`names` are attributes of `namespace`, or a dictionary of calls that need more arguments."""
    calls = names if isinstance(names, dict) else {n: getattr(namespace, n) for n in names.split()}
    prefix = namespace.__name__.removeprefix("jax.")
    return [Right(f"{prefix}.{n}", f, points, (low, high), lapack) for n, f in calls.items()]


PAIR = ("any", "any")
INDICES = np.array([[0, 2, 2], [1, 1, 0], [2, 0, 1]])

RIGHT_FUNCTIONS = [
    *_group(jnp, "sin cos tan arctan tanh arcsinh abs square reciprocal cbrt negative deg2rad"),
    *_group(jnp, "sum mean var std max min ptp median cumsum diff sort trace tril flip"),
    *_group(jnp, "exp exp2 expm1 sinh cosh i0", high=5),
    *_group(jnp, "prod cumprod", low=0.5, high=2),
    *_group(jnp, "arcsin arccos arctanh", high=1),
    *_group(jnp, "log log2 log10 log1p sqrt", ("positive",)),
    *_group(jnp, "arccosh", ("above one",), low=1),
    *_group(jnp, "multiply divide arctan2 hypot maximum logaddexp matmul kron cross", PAIR),
    *_group(jnp, "power", ("positive", "any"), high=2),
    *_group(jnp, "convolve outer", ("vector", "vector")),
    *_group(
        jnp,
        {
            "take_along_axis": lambda x: jnp.take_along_axis(x, INDICES, 1),
            "where": lambda x: jnp.where(x > 0, x, -2 * x),
            "pad": lambda x: jnp.pad(x, 1, mode="reflect"),
            "einsum": lambda x: jnp.einsum("ij,kj->ik", x, x),
            "floor": jnp.floor,
        },
        high=1,
    ),
    *_group(jnp.linalg, "norm"),
    *_group(jnp.linalg, "inv cholesky eigvalsh svdvals pinv", ("definite",), lapack=True),
    *_group(jnp.linalg, "det", ("definite",), high=5, lapack=True),
    *_group(jnp.linalg, "solve", ("definite", "any"), lapack=True),
    *_group(nn, "relu leaky_relu elu selu celu gelu silu mish softplus soft_sign sigmoid"),
    *_group(nn, "log_sigmoid squareplus softmax log_softmax logsumexp"),
    *_group(nn, "standardize", low=0.2),  # below, JAX's derivative overflows in float16
    *_group(nn, "hard_tanh hard_sigmoid relu6"),
    *_group(special, "erf erfc expit"),
    *_group(special, "i0e i1e", high=5),  # above, JAX's derivatives lose their digits
    *_group(special, "erfinv", high=1),
    *_group(special, "logit", ("positive",), high=1),
    *_group(special, "gammaln digamma entr", ("positive",)),
    *_group(special, "xlogy", ("any", "positive")),
    *_group(stats.norm, "logpdf pdf"),
    *_group(stats.cauchy, "logpdf"),
    *_group(stats.logistic, "cdf"),
    *_group(jsp.linalg, "expm", high=1, lapack=True),
    *_group(jsp.linalg, "solve_triangular", ("definite", "any"), lapack=True),
]


def scales_for(dtype):
    return FLOAT16_SCALES if dtype == "float16" else SCALES
