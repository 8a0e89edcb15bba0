"""Chooses a torch device."""

from telemath.errors import InputError


def usable_device(name: str | None) -> str:
    """`name`, or else a CUDA GPU if there is one."""
    import torch

    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from None
    return name
