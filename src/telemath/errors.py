"""The errors that telemath raises on purpose. The command line prints each as one line."""

from importlib.util import find_spec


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


def require_extra(extra: str, *modules: str) -> None:
    """Raise, with the command that installs `extra`, unless all of `modules` can be imported."""
    missing = [module for module in modules if find_spec(module) is None]
    if missing:
        raise MissingExtraError(
            f'This needs {", ".join(missing)}. In the telemath checkout, run: pip install ".[{extra}]"'
        )
