"""Kernels with their derivatives, by family."""
