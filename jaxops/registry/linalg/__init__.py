"""Records of the linear algebra ops."""

from jaxops.registry.linalg import hermitian, spectral, square, triangular

OPS = (*hermitian.OPS, *spectral.OPS, *square.OPS, *triangular.OPS)
