"""Kernels tuned for the CPU."""
