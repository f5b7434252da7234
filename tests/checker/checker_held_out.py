"""Held-out cases for the gradient checker: 40 right functions and 40 wrong rules.

A model wrote these without seeing the checker. Their score counts as held out only at first
sight; a change made for one of them must be stated beside it in the manual.

RIGHT and WRONG map a name to a function that builds the Case. Convert its args to JAX arrays
and call `function(*args)`, both under `jax.enable_x64(case.x64)`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn
from jax.scipy import linalg, special


class Case(NamedTuple):
    function: Callable
    args: tuple
    modes: tuple = ("fwd", "rev")
    order: int = 1
    x64: bool = False


RIGHT: dict[str, Callable[[], Case]] = {}
WRONG: dict[str, Callable[[], Case]] = {}
REV = ("rev",)


def right(build):
    RIGHT[build.__name__] = build
    return build


def wrong(build):
    WRONG[build.__name__] = build
    return build


def normal(seed, *shapes, scale=1.0, dtype=np.float32):
    rng = np.random.default_rng(seed)

    def draw(shape):
        x = rng.standard_normal(shape)
        if np.issubdtype(dtype, np.complexfloating):
            x = x + 1j * rng.standard_normal(shape)
        return np.asarray(scale * x).astype(dtype)

    return tuple(draw(shape) for shape in shapes)


def uniform(seed, shape, low, high, dtype=np.float32):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


def integers(seed, shape, low, high):
    return np.random.default_rng(seed).integers(low, high, shape, dtype=np.int32)


def spd(seed, n, dtype=np.float32):
    (a,) = normal(seed, (n, n), dtype=np.float64)
    return (a @ a.T / n + np.eye(n)).astype(dtype)


def with_vjp(forward, backward):
    """Give `forward` the rule `backward(cotangent, output, *args)`."""
    f = jax.custom_vjp(lambda *args: forward(*args))  # hides defaults, which JAX would trace

    def fwd(*args):
        out = f(*args)
        return out, (out, *args)

    f.defvjp(fwd, lambda saved, g: backward(g, *saved))
    return f


def with_jvp(forward, tangent):
    """Give `forward` the rule `tangent(output, *args, *tangents)`."""
    f = jax.custom_jvp(lambda *args: forward(*args))

    @f.defjvp
    def rule(args, tangents):
        out = f(*args)
        return out, tangent(out, *args, *tangents)

    return f


def row_sum(x):
    return x.sum(-1, keepdims=True)


def row_mean(x):
    return x.mean(-1, keepdims=True)


def unit(x):
    return x / jnp.sqrt(row_sum(x * x))


def pick(x, labels):
    return jnp.take_along_axis(x, labels[..., None], -1)[..., 0]


def iterate(step, state, n):
    return lax.fori_loop(0, n, lambda _, s: step(s), state)


def recurrence(a, x, reverse=False):
    def step(h, inputs):
        h = inputs[0] * h + inputs[1]
        return h, h

    return lax.scan(step, jnp.zeros_like(x[0]), (a, x), reverse=reverse)[1]


def equilibrium(w, x):
    return iterate(lambda z: jnp.tanh(w @ z + x), jnp.zeros_like(x), 80)


# Right: plain autodiff.


@right
def causal_multi_head_attention():
    def f(q, k, v):
        scores = jnp.einsum("qhd,khd->hqk", q, k) / 4
        scores = jnp.where(jnp.tri(12, dtype=bool), scores, -1e9)
        return jnp.einsum("hqk,khd->qhd", nn.softmax(scores), v)

    return Case(f, normal(1, *[(12, 4, 16)] * 3))


@right
def group_norm_of_raw_pixels():
    def f(image, gain, bias):
        groups = nn.standardize(image.reshape(2, 36, 2, 4), (1, 3), epsilon=1e-5)
        return groups.reshape(image.shape) * gain + bias

    return Case(f, (uniform(2, (2, 6, 6, 8), 0, 255), *normal(2, 8, 8)))


@right
def symmetric_info_nce():
    def f(image, text, log_scale):
        logits = jnp.exp(log_scale) * unit(image) @ unit(text).T
        return -jnp.diag(nn.log_softmax(logits, 0) + nn.log_softmax(logits, 1)).mean() / 2

    return Case(f, (*normal(3, (24, 48), (24, 48)), np.array(2.66, np.float32)))


@right
def plackett_luce_ranking_loss():
    def f(scores, ranking):
        s = jnp.take_along_axis(scores, ranking, 1)
        return (lax.cumlogsumexp(s, 1, reverse=True) - s).sum(1).mean()

    ranking = np.argsort(uniform(4, (6, 15), 0, 1)).astype(np.int32)
    return Case(f, (*normal(4, (6, 15), scale=3), ranking))


@right
def ctc_loss():
    def f(logits, labels):
        states = jnp.zeros(11, labels.dtype).at[1::2].set(labels)
        can_skip = (states != 0) & (states != jnp.roll(states, 2))
        emissions = nn.log_softmax(logits)[:, states]

        def step(alpha, emission):
            p = jnp.pad(alpha, (2, 0), constant_values=-1e5)
            paths = jnp.stack([alpha, p[1:-1], jnp.where(can_skip, p[:-2], -1e5)])
            return nn.logsumexp(paths, 0) + emission, None

        start = jnp.where(jnp.arange(11) < 2, emissions[0], -1e5)
        return -nn.logsumexp(lax.scan(step, start, emissions[1:])[0][-2:])

    return Case(f, (*normal(5, (30, 8)), np.array([3, 1, 1, 7, 4], np.int32)))


@right
def padded_language_model_loss():
    def f(table, tokens, lengths):
        logp = nn.log_softmax(table[tokens[:, :-1]] @ table.T)
        mask = jnp.arange(15) < lengths[:, None] - 1
        return -jnp.where(mask, pick(logp, tokens[:, 1:]), 0).sum() / mask.sum()

    lengths = np.array([16, 9, 3, 12], np.int32)
    return Case(f, (*normal(6, (120, 32), scale=0.02), integers(6, (4, 16), 0, 120), lengths))


@right
def lstm_final_state():
    def f(params, xs):
        def step(state, x):
            h, c = state
            i, forget, o, g = jnp.split(jnp.append(x, h) @ params["w"] + params["b"], 4)
            c = nn.sigmoid(forget + 1) * c + nn.sigmoid(i) * jnp.tanh(g)
            return (nn.sigmoid(o) * jnp.tanh(c), c), None

        return lax.scan(step, (jnp.zeros(12, xs.dtype),) * 2, xs)[0]

    w, b = normal(7, (18, 48), 48, scale=0.3)
    return Case(f, ({"w": w, "b": b}, *normal(107, (40, 6))))


@right
def lorenz_rk4():
    def f(state, p):
        def field(s):
            x, y, z = s
            return jnp.stack([p[0] * (y - x), x * (p[1] - z) - y, x * y - p[2] * z])

        def step(s):
            a = field(s)
            b = field(s + 0.005 * a)
            c = field(s + 0.005 * b)
            return s + 0.01 / 6 * (a + 2 * b + 2 * c + field(s + 0.01 * c))

        return iterate(step, state, 300)

    args = np.array([-6, -7, 22], np.float64), np.array([10, 28, 8 / 3], np.float64)
    return Case(f, args, x64=True)


@right
def volume_rendering():
    def f(density, colour):
        alpha = -jnp.expm1(-0.06 * nn.softplus(density))
        light = jnp.cumprod(1 - alpha + 1e-10, 1)
        weights = alpha * jnp.pad(light[:, :-1], ((0, 0), (1, 0)), constant_values=1)
        return (weights[..., None] * nn.sigmoid(colour)).sum(1)

    return Case(f, normal(9, (16, 48), (16, 48, 3), scale=4))


@right
def camera_reprojection():
    def f(rotation, points, focal):
        angle, axis = jnp.linalg.norm(rotation), unit(rotation)
        turn = jnp.cross(axis, points)
        p = points + jnp.sin(angle) * turn + (1 - jnp.cos(angle)) * jnp.cross(axis, turn)
        return focal * p[:, :2] / (p[:, 2:] + 8) + 320

    args = *normal(10, 3, scale=0.05), *normal(110, (40, 3)), np.array(800, np.float32)
    return Case(f, args)


@right
def gaussian_process_evidence():
    def f(log_params, x, y):
        length, signal, noise = jnp.exp(log_params)
        k = signal * jnp.exp(-0.5 * ((x[:, None] - x) / length) ** 2) + noise * jnp.eye(25)
        c = jnp.linalg.cholesky(k)
        return -0.5 * y @ linalg.cho_solve((c, True), y) - jnp.log(jnp.diag(c)).sum()

    return Case(f, (np.array([-0.3, 0.2, -3], np.float32), *normal(11, 25, 25)))


@right
def negative_binomial_log_likelihood():
    def f(log_mean, r, counts):
        k, mean = counts.astype(r.dtype), jnp.exp(log_mean)
        ways = special.gammaln(k + r) - special.gammaln(r) - special.gammaln(k + 1)
        return (ways - r * jnp.log1p(mean / r) - k * jnp.log1p(r / mean)).sum()

    args = uniform(12, 200, 3, 6), np.array(4.5, np.float32), integers(12, 200, 0, 400)
    return Case(f, args)


@right
def mixture_log_density_curvature():
    def f(logits, means, log_sd, x):
        z = (x[:, None] - means) * jnp.exp(-log_sd)
        return nn.logsumexp(nn.log_softmax(logits) - z * z / 2 - log_sd, 1).mean()

    return Case(f, normal(13, 4, 4, 4, 60, scale=0.7), order=2)


@right
def wiener_deconvolution():
    def f(signal, taps):
        h = jnp.fft.fft(taps, 128)
        return jnp.fft.ifft(jnp.fft.fft(signal) * h.conj() / ((h * h.conj()).real + 0.5))

    return Case(f, normal(14, 128, 5, dtype=np.complex64))


@right
def log_power_spectrogram():
    def f(audio):
        frames = audio[32 * np.arange(31)[:, None] + np.arange(64)] * jnp.hanning(64)
        z = jnp.fft.rfft(frames)
        return jnp.log(z.real**2 + z.imag**2 + 1e-3)

    return Case(f, normal(15, 1024, scale=0.1))


@right
def lennard_jones_energy_in_metres():
    def f(x):
        i, j = np.triu_indices(8, 1)
        s = (((x[i] - x[j]) / 3.4e-10) ** 2).sum(1) ** -3
        return 4 * 1.65e-21 * (s * s - s).sum()

    lattice = 4e-10 * np.indices((2, 2, 2)).reshape(3, 8).T
    return Case(f, (lattice + normal(16, (8, 3), scale=2e-11, dtype=np.float64)[0],), x64=True)


@right
def swiglu_block_bfloat16():
    def f(x, gate, up, down):
        return x + (nn.silu(x @ gate) * (x @ up)) @ down

    weights = normal(17, (16, 32), (16, 32), (32, 16), scale=0.25, dtype=jnp.bfloat16)
    return Case(f, (*normal(117, (4, 16), dtype=jnp.bfloat16), *weights))


@right
def soft_dice_loss_float16():
    def f(logits, labels):
        p = nn.sigmoid(logits)
        return 1 - (2 * (p * labels).sum((1, 2)) + 1) / ((p + labels).sum((1, 2)) + 1)

    return Case(f, (*normal(18, (3, 8, 8), dtype=np.float16), integers(18, (3, 8, 8), 0, 2)))


@right
def graph_attention():
    def f(x, a, source, target):
        e = jnp.exp(jnp.tanh(x[source] + x[target]) @ a)
        weights = e / jax.ops.segment_sum(e, target, 20)[target]
        return jax.ops.segment_sum(weights[:, None] * x[source], target, 20)

    return Case(f, (*normal(19, (20, 8), 8), *integers(19, (2, 50), 0, 20)))


@right
def sinkhorn_transport_cost():
    def f(x, y):
        cost = ((x[:, None] - y) ** 2).sum(-1)
        plan = iterate(lambda p: nn.log_softmax(nn.log_softmax(p, 0), 1), -cost / 0.1, 40)
        return (jnp.exp(plan) * cost).sum() / 14

    return Case(f, normal(20, (14, 2), (14, 2)))


@right
def relu_classifier():
    def f(layers, x, labels):
        (w1, b1), (w2, b2) = layers
        return -pick(nn.log_softmax(nn.relu(x @ w1 + b1) @ w2 + b2), labels).mean()

    w1, b1, w2, b2, x = normal(21, (6, 10), 10, (10, 3), 3, (5, 6), scale=0.8)
    return Case(f, ([(w1, b1), (w2, b2)], x, integers(21, 5, 0, 3)))


@right
def top_two_expert_routing():
    def f(logits, outputs):
        top, chosen = lax.top_k(logits, 2)
        picked = jnp.take_along_axis(outputs, chosen[..., None], 1)
        return (nn.softmax(top)[..., None] * picked).sum(1)

    # Spaced out to avoid ties.
    logits = 0.4 * np.argsort(uniform(22, (10, 6), 0, 1)) + uniform(122, (10, 6), 0, 0.2)
    return Case(f, (logits.astype(np.float32), *normal(22, (10, 6, 8))))


@right
def black_scholes_call_greeks():
    def f(spot, vol, rate):
        d = (jnp.log(spot / 4200) + (rate + vol**2 / 2) / 4) / (vol / 2)
        return spot * special.ndtr(d) - 4200 * jnp.exp(-rate / 4) * special.ndtr(d - vol / 2)

    args = tuple(np.array(v, np.float64) for v in (4150, 0.18, 0.03))
    return Case(f, args, order=2, x64=True)


@right
def fourier_feature_field():
    def f(x, w):
        phase = (x[..., None] * jnp.pi * 2.0 ** jnp.arange(10)).reshape(len(x), -1)
        return jnp.tanh(jnp.concatenate([jnp.sin(phase), jnp.cos(phase)], 1) @ w)

    return Case(f, (uniform(24, (16, 3), -1, 1), *normal(24, (60, 4), scale=0.1)))


@right
def kalman_filter_likelihood():
    def f(params, ys):
        def step(state, y):
            mean = params["decay"] * state[0]
            var = params["decay"] ** 2 * state[1] + params["process"]
            s, error = var + params["sensor"], y - mean
            return (mean + var / s * error, var - var**2 / s), jnp.log(s) + error**2 / s

        return -lax.scan(step, (jnp.zeros_like(ys[0]), jnp.ones_like(ys[0])), ys)[1].sum() / 2

    values = {"decay": 0.97, "process": 2e-4, "sensor": 5e-3}
    params = {k: np.array(v, np.float32) for k, v in values.items()}
    return Case(f, (params, *normal(25, 150, scale=0.08)))


@right
def strided_convolution_with_dropout():
    def f(x, kernel, keep):
        y = nn.gelu(lax.conv(x, kernel, (2, 2), "SAME"))
        return jnp.where(keep, y / 0.8, 0).mean((2, 3))

    keep = uniform(26, (2, 8, 8, 8), 0, 1) < 0.8
    return Case(f, (*normal(26, (2, 3, 16, 16), (8, 3, 3, 3), scale=0.5), keep))


@right
def zca_whitening():
    def f(x):
        x = x - x.mean(0)
        values, vectors = jnp.linalg.eigh(x.T @ x / len(x))
        return x @ (vectors * lax.rsqrt(values + 1e-5)) @ vectors.T

    return Case(f, (normal(27, (40, 5))[0] * np.arange(1, 6, dtype=np.float32),))


# Right: custom rules.


@right
def fused_layer_norm():
    def backward(g, _, x, gain):
        z, h = nn.standardize(x, epsilon=1e-5), g * gain
        r = lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
        return r * (h - row_mean(h) - z * row_mean(h * z)), (g * z).sum(0)

    f = with_vjp(lambda x, gain: nn.standardize(x, epsilon=1e-5) * gain, backward)
    return Case(f, normal(28, (16, 128), 128), REV)


@right
def fused_cross_entropy_with_z_loss():
    def forward(x, labels):
        z = nn.logsumexp(x, 1)
        return (z - pick(x, labels) + 1e-4 * z**2).mean()

    def backward(g, _, x, labels):
        p = nn.softmax(x) * (1 + 2e-4 * nn.logsumexp(x, 1, keepdims=True))
        return g * (p - nn.one_hot(labels, 400, dtype=x.dtype)) / len(x), None

    args = *normal(29, (8, 400), scale=5), integers(29, 8, 0, 400)
    return Case(with_vjp(forward, backward), args, REV)


@right
def implicit_equilibrium_layer():
    def backward(g, z, w, _):
        slope = 1 - z * z
        u = slope * jnp.linalg.solve(jnp.eye(16) - w.T * slope, g)
        return jnp.outer(u, z), u

    args = *normal(30, (16, 16), scale=0.12), *normal(130, 16)
    return Case(with_vjp(equilibrium, backward), args, REV)


@right
def kepler_equation():
    def forward(m, e):
        return iterate(lambda x: x - (x - e * jnp.sin(x) - m) / (1 - e * jnp.cos(x)), m, 20)

    f = with_jvp(forward, lambda x, m, e, dm, de: (dm + jnp.sin(x) * de) / (1 - e * jnp.cos(x)))
    args = uniform(31, 12, 0.2, 6, np.float64), np.array(0.6, np.float64)
    return Case(f, args, order=2, x64=True)


@right
def log1mexp_near_zero():
    f = with_jvp(lambda x: jnp.log(-jnp.expm1(x)), lambda _, x, dx: -dx / jnp.expm1(-x))
    return Case(f, (-np.geomspace(1e-4, 5, 20, dtype=np.float32),))


@right
def conjugate_gradient_solve():
    def operator(k, x):
        return 2 * k * x - jnp.pad(x[1:], (0, 1)) - jnp.pad(x[:-1], (1, 0))

    def solve(k, b):
        return jax.scipy.sparse.linalg.cg(lambda x: operator(k, x), b, tol=1e-6)[0]

    def backward(g, x, k, _):
        u = solve(k, g)
        return -2 * u * x, u

    return Case(with_vjp(solve, backward), (uniform(33, 64, 1.2, 2), *normal(33, 64)), REV)


@right
def linear_recurrence_adjoint():
    def backward(g, h, a, _):
        u = recurrence(jnp.roll(a, -1, 0), g, reverse=True)
        return u * jnp.pad(h[:-1], ((1, 0), (0, 0))), u

    args = uniform(34, (128, 8), 0.9, 0.999), *normal(34, (128, 8))
    return Case(with_vjp(recurrence, backward), args, REV)


@right
def rms_norm_bfloat16():
    def scale(x):
        return lax.rsqrt(row_mean(x.astype(jnp.float32) ** 2) + 1e-6)

    def backward(g, _, x):
        z = x * scale(x)
        return ((scale(x) * (g - z * row_mean(g * z))).astype(x.dtype),)

    f = with_vjp(lambda x: (x * scale(x)).astype(x.dtype), backward)
    return Case(f, normal(35, (4, 64), dtype=jnp.bfloat16), REV)


@right
def complex_soft_threshold():
    def tangent(_, z, dz):
        r = jnp.abs(z)
        return jnp.where(r > 1, dz * (1 - 1 / r) + z * (z.conj() * dz).real / r**3, 0)

    f = with_jvp(lambda z: z * jnp.maximum(1 - 1 / jnp.abs(z), 0), tangent)
    radius = np.append(uniform(36, 20, 1.3, 4), uniform(136, 10, 0.2, 0.7))
    return Case(f, ((radius * np.exp(1j * uniform(236, 30, -3, 3))).astype(np.complex64),))


@right
def newton_schulz_square_root():
    def forward(a):
        def step(state):
            y, z = state
            t = (3 * jnp.eye(6) - z @ y) / 2
            return y @ t, t @ z

        norm = jnp.linalg.norm(a)
        return iterate(step, (a / norm, jnp.eye(6, dtype=a.dtype)), 20)[0] * jnp.sqrt(norm)

    def tangent(s, _, da):
        sylvester = jnp.kron(s, jnp.eye(6)) + jnp.kron(jnp.eye(6), s.T)
        return jnp.linalg.solve(sylvester, da.ravel()).reshape(6, 6)

    return Case(with_jvp(forward, tangent), (spd(37, 6, np.float64),), x64=True)


@right
def rotary_embedding():
    def rotate(x, positions):
        angle = positions[:, None] * 1e4 ** (-jnp.arange(16, dtype=x.dtype) / 16)
        (a, b), c, s = jnp.split(x, 2, -1), jnp.cos(angle), jnp.sin(angle)
        return jnp.concatenate([a * c - b * s, a * s + b * c], -1)

    f = with_vjp(rotate, lambda g, _, x, positions: (rotate(g, -positions), None))
    return Case(f, (*normal(38, (2, 24, 32)), np.arange(1000, 1024, dtype=np.int32)), REV)


@right
def polygon_area_in_map_coordinates():
    def normals(p):
        d = jnp.roll(p, -1, 0) - jnp.roll(p, 1, 0)
        return jnp.stack([d[:, 1], -d[:, 0]], 1) / 2

    f = with_vjp(lambda p: (p * normals(p)).sum() / 2, lambda g, _, p: (g * normals(p),))
    z = uniform(39, 15, 40, 90, np.float64) * np.exp(2j * np.pi * np.arange(15) / 15)
    return Case(f, (np.stack([z.real + 4.5e5, z.imag + 5.4e6], 1),), REV, x64=True)


@right
def reversible_residual_block():
    def forward(p, a, b):
        a = a + jnp.tanh(b @ p["f"])
        return a, b + jnp.tanh(a @ p["g"])

    def backward(g, out, p, *_):
        t = jnp.tanh(out[0] @ p["g"])
        b, u = out[1] - t, g[1] * (1 - t * t)
        da = g[0] + u @ p["g"].T
        v = da * (1 - jnp.tanh(b @ p["f"]) ** 2)
        return {"f": b.T @ v, "g": out[0].T @ u}, da, g[1] + v @ p["f"].T

    params = dict(zip("fg", normal(40, (12, 12), (12, 12), scale=0.3), strict=True))
    return Case(with_vjp(forward, backward), (params, *normal(140, (6, 12), (6, 12))), REV)


# Wrong.


@wrong
def attention_key_scale():
    """The keys' gradient lacks the factor 1 / sqrt(d)."""

    def backward(g, out, q, k, v):
        p = nn.softmax(q @ k.T / 4)
        ds = p * (g @ v.T - row_sum(g * out))
        return ds @ k / 4, ds.T @ q, p.T @ g

    f = with_vjp(lambda q, k, v: nn.softmax(q @ k.T / 4) @ v, backward)
    return Case(f, normal(41, *[(20, 16)] * 3), REV)


@wrong
def attention_logit_cap():
    """The backward pass skips the derivative of the tanh cap on the logits."""
    f = with_vjp(
        lambda s: nn.softmax(50 * jnp.tanh(s / 50)), lambda g, p, _: (p * (g - row_sum(g * p)),)
    )
    return Case(f, normal(42, (4, 16, 16), scale=3), REV)


@wrong
def layer_norm_bessel():
    """The variance term divides by n - 1 where the forward pass divides by n."""

    def backward(g, z, x):
        r = lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
        return (r * (g - row_mean(g) - z * row_sum(g * z) / 47),)

    f = with_vjp(lambda x: nn.standardize(x, epsilon=1e-5), backward)
    return Case(f, normal(43, (8, 48)), REV)


@wrong
def batch_norm_frozen_statistics():
    """The batch statistics are treated as constants, as at inference."""

    def f(x, gain):
        mean, var = lax.stop_gradient((x.mean(0), x.var(0)))
        return gain * (x - mean) * lax.rsqrt(var + 1e-5)

    return Case(f, normal(44, (256, 12), 12))


@wrong
def rms_norm_epsilon():
    """The rule uses an epsilon of 1e-6 where the forward pass uses 1e-5."""

    def tangent(_, x, dx):
        r = lax.rsqrt(row_mean(x * x) + 1e-6)
        return r * dx - x * r**3 * row_mean(x * dx)

    f = with_jvp(lambda x: x * lax.rsqrt(row_mean(x * x) + 1e-5), tangent)
    return Case(f, normal(45, (6, 64), scale=0.02))


@wrong
def cross_entropy_smoothing():
    """The backward pass uses hard targets although the loss smooths them."""

    def forward(x, labels):
        logp = nn.log_softmax(x)
        return -(0.95 * pick(logp, labels) + 0.05 * logp.mean(1)).mean()

    f = with_vjp(forward, lambda g, _, x, y: (g * (nn.softmax(x) - nn.one_hot(y, 100)) / 16, None))
    return Case(f, (*normal(46, (16, 100), scale=2), integers(46, 16, 0, 100)), REV)


@wrong
def padded_pooling_mask():
    """The backward mask uses <=, so the first padded position gets a gradient."""

    def forward(x, n):
        return jnp.where(jnp.arange(100) < n, x, 0).sum(-1) / n[..., 0]

    f = with_vjp(forward, lambda g, _, x, n: (g[..., None] * (jnp.arange(100) <= n) / n, None))
    lengths = np.array([100, 100, 83, 100], np.int32).reshape(4, 1, 1)
    return Case(f, (*normal(47, (4, 8, 100)), lengths), REV)


@wrong
def embedding_repeated_tokens():
    """The scatter overwrites instead of adding, so a repeated token loses a contribution."""
    f = with_vjp(lambda t, i: t[i], lambda g, _, t, i: (jnp.zeros_like(t).at[i].set(g), None))
    tokens = np.array([5, 91, 17, 140, 33, 8, 17, 62, 199, 104, 71, 2], np.int32)
    return Case(f, (*normal(48, (200, 16), scale=0.02), tokens), REV)


@wrong
def recurrence_gate_alignment():
    """The reverse scan uses the gate at t where it needs the gate at t + 1."""

    def backward(g, h, a, _):
        u = recurrence(a, g, reverse=True)
        return u * jnp.pad(h[:-1], ((1, 0), (0, 0))), u

    args = uniform(49, (64, 4), 0.93, 0.99), *normal(49, (64, 4))
    return Case(with_vjp(recurrence, backward), args, REV)


@wrong
def rnn_detached_chunks():
    """The hidden state is detached between chunks, which truncates backpropagation."""

    def f(w, xs):
        def chunk(h, x):
            return lax.scan(lambda h, x: (jnp.tanh(w @ h + x),) * 2, lax.stop_gradient(h), x)

        return lax.scan(chunk, jnp.zeros_like(xs[0]), xs.reshape(3, 8, 10))[0]

    return Case(f, normal(50, (10, 10), (24, 10), scale=0.25))


@wrong
def equilibrium_short_neumann_series():
    """The adjoint iteration stops after three steps, short of convergence."""

    def backward(g, z, w, _):
        u = (1 - z * z) * iterate(lambda v: g + w.T @ ((1 - z * z) * v), g, 3)
        return jnp.outer(u, z), u

    args = *normal(51, (20, 20), scale=0.12), *normal(151, 20, scale=0.7)
    return Case(with_vjp(equilibrium, backward), args, REV)


@wrong
def solve_without_transpose():
    """The adjoint solves with A instead of its transpose, and A is only nearly symmetric."""

    def backward(g, x, a, _):
        u = jnp.linalg.solve(a, g)
        return -jnp.outer(u, x), u

    drift, b = normal(52, (12, 12), 12)
    return Case(with_vjp(jnp.linalg.solve, backward), (spd(152, 12) + 0.02 * drift, b), REV)


@wrong
def euler_adjoint_state():
    """The adjoint linearises each Euler step at its end instead of its start."""

    def field(s):
        return jnp.stack([s[1], -9.81 * jnp.sin(s[0])])

    def path(s):
        return lax.scan(lambda s, _: (s + 0.002 * field(s),) * 2, s, length=500)[1]

    def backward(g, _, start):
        def step(u, s):
            return u + 0.002 * jax.vjp(field, s)[1](u)[0], None

        return (lax.scan(step, g, path(start), reverse=True)[0],)

    f = with_vjp(lambda s: path(s)[-1], backward)
    return Case(f, (np.array([1.2, 0.3], np.float64),), REV, x64=True)


@wrong
def compositing_background():
    """The opacities' gradient ignores the background that shows through."""

    def foreground(alpha, colour):
        return (alpha * jnp.cumprod(1 - alpha, 1) / (1 - alpha) * colour).sum(1)

    f = with_vjp(
        lambda alpha, colour: foreground(alpha, colour) + (1 - alpha).prod(1),
        lambda g, _, *args: jax.vjp(foreground, *args)[1](g),
    )
    return Case(f, (uniform(54, (12, 32), 0.02, 0.25), uniform(154, (12, 32), 0, 1)), REV)


@wrong
def cross_product_order():
    """The operands of one cross product are swapped, which flips its sign."""
    f = with_vjp(jnp.cross, lambda g, _, a, b: (jnp.cross(b, g), jnp.cross(a, g)))
    return Case(f, normal(55, (30, 3), (30, 3), scale=1e-3), REV)


@wrong
def quaternion_normalisation():
    """The tangent is not projected off the quaternion, as if its norm were constant."""
    f = with_jvp(unit, lambda _, q, dq: dq / jnp.sqrt(row_sum(q * q)))
    return Case(f, (np.array([0.9, 0.1, -0.3, 0.3], np.float32),))


@wrong
def complex_filter_conjugate():
    """The rule conjugates the other factor, which is PyTorch's convention and not JAX's."""
    product = with_vjp(jnp.multiply, lambda g, _, a, b: (g * b.conj(), g * a.conj()))
    args = normal(57, 64, 64, dtype=np.complex64)
    return Case(lambda x, h: jnp.fft.ifft(product(jnp.fft.fft(x), h)), args, REV)


@wrong
def rfft_edge_bins():
    """The adjoint through irfft gives the DC and Nyquist bins half their weight."""
    f = with_vjp(jnp.fft.rfft, lambda g, _, x: (jnp.fft.irfft(g.conj()) * len(x) / 2,))
    return Case(f, normal(58, 512, scale=0.3), REV)


@wrong
def gelu_mismatched_form():
    """The forward pass is the exact GELU but the rule differentiates its tanh approximation."""
    f = with_jvp(
        lambda x: nn.gelu(x, approximate=False), lambda _, x, dx: jax.jvp(nn.gelu, (x,), (dx,))[1]
    )
    return Case(f, normal(59, 300, scale=1.5, dtype=np.float64), x64=True)


@wrong
def silu_product_rule_bfloat16():
    """The product rule's second term is missing."""
    f = with_jvp(nn.silu, lambda _, x, dx: nn.sigmoid(x) * dx)
    return Case(f, normal(60, (8, 32), dtype=jnp.bfloat16))


@wrong
def linear_bias_mean_float16():
    """The bias gradient is averaged over the batch instead of summed."""
    f = with_vjp(lambda x, w, b: x @ w + b, lambda g, _, x, w, b: (g @ w.T, x.T @ g, g.mean(0)))
    return Case(f, normal(61, (8, 16), (16, 12), 12, scale=0.5, dtype=np.float16), REV)


@wrong
def student_t_degrees_of_freedom():
    """The normalising constant is detached although the degrees of freedom are learned."""

    def f(params, x):
        df, z = params["df"], (x - params["loc"]) / params["scale"]
        c = special.gammaln((df + 1) / 2) - special.gammaln(df / 2) - jnp.log(df * jnp.pi) / 2
        kernel = -(df + 1) / 2 * jnp.log1p(z * z / df) - jnp.log(params["scale"])
        return (kernel + lax.stop_gradient(c)).sum()

    params = {k: np.array(v, np.float32) for k, v in {"df": 7, "loc": 0.3, "scale": 1.2}.items()}
    return Case(f, (params, *normal(62, 400, scale=1.5)))


@wrong
def gaussian_kl_log_variance():
    """The rule differentiates by the variance although the input is its logarithm."""
    f = with_vjp(
        lambda m, v: (m * m + jnp.exp(v) - v - 1).sum() / 2,
        lambda g, _, m, v: (g * m, g * (1 - jnp.exp(-v)) / 2),
    )
    return Case(f, (*normal(63, (16, 20)), *normal(163, (16, 20), scale=0.2)), REV)


@wrong
def focal_loss_modulator():
    """The modulating factor is treated as a constant weight."""

    def f(logits, labels):
        logp = nn.log_sigmoid(jnp.where(labels == 1, logits, -logits))
        return -(lax.stop_gradient(jnp.expm1(logp) ** 2) * logp).mean()

    return Case(f, (*normal(64, 2000, scale=2), integers(64, 2000, 0, 2)))


@wrong
def huber_default_threshold():
    """The rule clips at the default threshold of 1 where the loss uses 1.35."""
    f = with_jvp(
        lambda r: jnp.where(abs(r) < 1.35, r * r / 2, 1.35 * (abs(r) - 0.675)).mean(),
        lambda _, r, dr: (jnp.clip(r, -1, 1) * dr).mean(),
    )
    return Case(f, (np.append(uniform(65, 120, -0.9, 0.9), np.float32([4, -2.5])),))


@wrong
def contrastive_shared_embeddings():
    """Embeddings serve as both anchors and candidates, but only anchors get a gradient."""

    def loss(anchors, candidates):
        logits = unit(anchors) @ unit(candidates).T / 0.2 - 1e9 * jnp.eye(16)
        return -pick(nn.log_softmax(logits), (jnp.arange(16) + 8) % 16).mean()

    f = with_vjp(lambda z: loss(z, z), lambda g, _, z: (g * jax.grad(loss)(z, z),))
    return Case(f, normal(66, (16, 32)), REV)


@wrong
def sort_inverse_permutation():
    """The cotangent is gathered by the sorting permutation instead of its inverse."""
    sort = with_vjp(jnp.sort, lambda g, _, x: (g[jnp.argsort(x)],))
    x = (0.3 * np.argsort(uniform(67, 20, 0, 1))).astype(np.float32)
    return Case(lambda x: ((sort(x) - jnp.linspace(-1, 8, 20)) ** 2).mean(), (x,), REV)


@wrong
def ranking_loss_cotangent():
    """The backward pass ignores its cotangent, so it is right only for a cotangent of 1."""

    def loss(margins):
        return nn.softplus(-margins).mean()

    f = with_vjp(loss, lambda g, _, m: (-nn.sigmoid(-m) / m.size,))
    return Case(f, normal(68, 64), REV)


@wrong
def blur_boundary():
    """The adjoint pads with zeros although the forward pass repeats the edge."""

    def blur(x, mode):
        p = jnp.pad(x, 1, mode)
        return (p[:-2] + 2 * p[1:-1] + p[2:]) / 4

    f = with_vjp(lambda x: blur(x, "edge"), lambda g, *_: (blur(g, "constant"),))
    return Case(f, (uniform(69, 2048, 0, 255),), REV)


@wrong
def interpolation_grid_spacing():
    """The slope scales by the number of knots instead of the number of intervals."""

    def tangent(_, x, table, dx, dtable):
        i = jnp.floor(x * 255).astype(jnp.int32)
        return (table[i + 1] - table[i]) * 256 * dx + forward(x, dtable)

    def forward(x, table):
        i = jnp.floor(x * 255).astype(jnp.int32)
        return table[i] + (table[i + 1] - table[i]) * (x * 255 - i)

    x = ((integers(70, 24, 0, 255) + uniform(70, 24, 0.3, 0.7)) / 255).astype(np.float32)
    return Case(with_jvp(forward, tangent), (x, np.sin(np.linspace(0, 9, 256, dtype=np.float32))))


@wrong
def dropout_new_mask():
    """The backward pass draws its mask from a different key."""

    def drop(x, seed):
        return x * jax.random.bernoulli(jax.random.key(seed), np.float32(0.9), x.shape) / 0.9

    f = with_vjp(drop, lambda g, _, x, seed: (drop(g, seed + 1), None))
    return Case(f, (*normal(71, (16, 32)), np.array(7, np.int32)), REV)


@wrong
def hmm_filtered_marginals():
    """The gradient uses filtered state probabilities where it needs smoothed ones."""

    def alphas(emissions):
        transition = jnp.log(0.15 + 0.25 * jnp.eye(5, dtype=emissions.dtype))

        def step(a, e):
            return (nn.logsumexp(a[:, None] + transition, 0) + e,) * 2

        return lax.scan(step, jnp.full_like(emissions[0], -np.log(5)), emissions)[1]

    f = with_vjp(
        lambda e: nn.logsumexp(alphas(e)[-1]), lambda g, _, e: (g * nn.softmax(alphas(e)),)
    )
    return Case(f, normal(72, (50, 5)), REV)


@wrong
def matrix_exponential_commutation():
    """The rule is the scalar one, which holds only for tangents that commute with the matrix."""
    f = with_jvp(linalg.expm, lambda y, _, da: y @ da)
    return Case(f, normal(73, (4, 4), scale=0.03))


@wrong
def distance_unguarded_diagonal():
    """The backward pass divides by the masked self-distances, which gives NaN."""

    def distances(x):
        return jnp.sqrt(((x[:, None] - x) ** 2).sum(-1) + jnp.eye(9)) * (1 - jnp.eye(9))

    def backward(g, d, x):
        return (((g + g.T)[..., None] * (x[:, None] - x) / d[..., None]).sum(1),)

    return Case(with_vjp(distances, backward), normal(74, (9, 3), scale=10), REV)


@wrong
def ridge_penalty_factor():
    """The small L2 penalty's gradient lacks its factor of 2."""

    def fit(w, x, y):
        return ((x @ w - y) ** 2).mean()

    def backward(g, _, w, x, y):
        dw, dx, dy = jax.vjp(fit, w, x, y)[1](g)
        return dw + g * 1e-4 * w, dx, dy

    f = with_vjp(lambda w, x, y: fit(w, x, y) + 1e-4 * w @ w, backward)
    return Case(f, normal(75, 10, (50, 10), 50, dtype=np.float64), REV, x64=True)


@wrong
def flow_log_determinant_output():
    """The cotangent of the second output, the log-determinant, is dropped."""
    f = with_vjp(
        lambda x, s, t: (x * jnp.exp(s) + t, s.sum(1)),
        lambda g, _, x, s, t: (g[0] * jnp.exp(s), g[0] * x * jnp.exp(s), g[0]),
    )
    return Case(f, normal(76, *[(8, 6)] * 3, scale=0.5), REV)


@wrong
def haversine_degrees():
    """The longitude's tangent is not converted from degrees to radians."""

    def distance(lat, lon):
        a = jnp.sin((lat - 0.85) / 2) ** 2 + jnp.cos(lat) * jnp.cos(0.85) * jnp.sin(lon / 2) ** 2
        return 2 * 6.371e6 * jnp.arcsin(jnp.sqrt(a))

    def tangent(_, lat, lon, dlat, dlon):
        return jax.jvp(distance, (jnp.radians(lat), jnp.radians(lon)), (jnp.radians(dlat), dlon))[1]

    f = with_jvp(lambda lat, lon: distance(jnp.radians(lat), jnp.radians(lon)), tangent)
    return Case(f, (np.array(40.7, np.float32), np.array(-74, np.float32)))


@wrong
def log_normal_cdf_tail():
    """The denominator's guard of 1e-12 swamps the true CDF in the far tail."""
    f = with_jvp(
        special.log_ndtr,
        lambda _, x, dx: dx * jax.scipy.stats.norm.pdf(x) / (special.ndtr(x) + 1e-12),
    )
    return Case(f, (np.append(normal(78, 80, scale=1.5)[0], np.float32(-7.2)),))


@wrong
def softplus_detached_slope():
    """The rule detaches its slope, so the first derivative is right and the second is zero."""
    f = with_jvp(nn.softplus, lambda _, x, dx: lax.stop_gradient(nn.sigmoid(x)) * dx)
    return Case(lambda w, x: (f(x @ w) ** 2).mean(), normal(79, (5, 7), (12, 5)), order=2)


@wrong
def bessel_second_derivative():
    """The rule for I1 omits -I1 / x, so only the second derivative of I0 is wrong."""
    i1 = with_jvp(special.i1, lambda _, x, dx: special.i0(x) * dx)
    i0 = with_jvp(special.i0, lambda _, x, dx: i1(x) * dx)
    args = uniform(80, 10, 2, 9, np.float64), uniform(180, 10, -3, 3, np.float64)
    return Case(lambda k, x: (k * jnp.cos(x) - jnp.log(i0(k))).sum(), args, order=2, x64=True)
