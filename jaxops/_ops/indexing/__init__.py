"""Ops that read, write or repeat at positions."""
