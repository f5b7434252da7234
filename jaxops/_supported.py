"""supported_dtypes."""


def supported_dtypes(op_name: str) -> tuple[str, ...]:
    """The names of the dtypes that an op takes. The 64-bit ones need `jax_enable_x64`.

    Examples:
        >>> "float32" in jaxops.supported_dtypes("bitwise_and")
        False
    """
    from jaxops.registry import find  # the registry imports the ops, and is rarely needed

    return find(op_name).dtypes
