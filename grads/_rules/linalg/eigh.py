"""eigh and eigvalsh with their derivatives. Both read the lower triangle."""

import jax
import jax.numpy as jnp
from jax import Array

from grads._kernels.reference.linalg import matrices as mx
from grads._rules.linalg.matrices import H, Selected, matmul
from grads._rules.linalg.undefined import is_repeated, kink_marker, reciprocal, undefined_at


@jax.custom_jvp
def eigvalsh(a: Array) -> Array:
    return Selected("eigh", (False,))(a)[0]


@eigvalsh.defjvp
def _eigvalsh_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    w, v = eigh(*primals)
    dw = (v.conj() * matmul(mx.hermitian(*tangents), v)).real.sum(-2)
    return w, dw * kink_marker(w, is_repeated(w))


@jax.custom_jvp
def eigh(a: Array) -> list[Array]:
    return Selected("eigh", (True,))(a)


# With P = Vᴴ dA V and dV = V Ω, P = dW + Ω W - W Ω. The diagonal of Ω is a free phase, taken as 0.
@eigh.defjvp
def _eigh_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[list[Array], list[Array]]:
    w, v = eigh(*primals)
    p = matmul(H(v), mx.hermitian(*tangents), v)
    dw = jnp.where(mx.iota_like(p, -2) == mx.iota_like(p, -1), p.real, 0).sum(-2)
    dv = matmul(v, p * reciprocal(w[..., None, :] - w[..., None]))
    is_tied = is_repeated(w)
    return [w, v], [dw * kink_marker(w, is_tied), undefined_at(is_tied[..., None, :], dv)]
