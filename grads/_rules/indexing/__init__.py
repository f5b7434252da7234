"""Reads, writes and repeats."""
