"""The errors that telemath raises on purpose. The command line prints each as one line."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class TelemathError(Exception):
    """Base of every error below."""


class InputError(TelemathError, ValueError):
    """An argument, setting or file that cannot be used."""


class LimitError(InputError):
    """Input past a stated limit of size or nesting."""


class ModelError(InputError):
    """A model that cannot be found, or that needs a feature which is not implemented."""


class UnsupportedError(ModelError):
    """A sound model that our own kernels do not implement."""


class CheckpointError(InputError):
    """A checkpoint that is damaged, or newer than this release."""


class NoAnswerError(TelemathError, ValueError):
    """The model's reply holds no answer."""


class MissingExtraError(TelemathError, ImportError):
    """A feature whose optional dependencies are not installed."""


def first_problem(error: "ValidationError") -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}".removeprefix(": ")


@contextmanager
def naming_file(path: os.PathLike[str]) -> Iterator[None]:
    """A failed write, as on a full disk, does not say by itself which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise
    except Exception as error:  # libraries that are written in Rust raise their own kinds
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), os.fspath(path)) from None
        raise


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the command that installs `extra`, unless all of `modules` can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f'This needs {", ".join(missing)}. In the telemath checkout, run: pip install ".[{extra}]"'
        )
