"""The exceptions for a user's mistake and for an unknown figure, and helpers for their text."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tflops.base.urls import scrubbed

Result = TypeVar("Result")
FAULT = "a fault in tflops"


class TflopsError(Exception):
    """Wrong usage, or an input that cannot be read. The message is one line and names the cause."""

    def __init__(self, message: object = "", *more: object) -> None:
        super().__init__(scrubbed(message) if isinstance(message, str) else message, *more)


class CannotQuantize(TflopsError):
    """--quantize does not apply to this model."""


class SizeRefused(TflopsError):
    """The model cannot be counted at this size, though it may be at another."""


class Unavailable(TflopsError):
    """A file's bytes cannot be had here and now, though the model itself may be sound."""


class NotCheckedOut(Unavailable):
    """Git tracks a folder whose files are not here, so its models are not known."""


class NoContext(TflopsError):
    """A context length was given for a model that has none."""

    def __init__(
        self, message: str = "--context is for language models with a KV cache, and this is none"
    ) -> None:
        super().__init__(message)


class Unknown(Exception):
    """Stands in for a figure that cannot be known, and says why."""


def attempt(work: Callable[[], Result]) -> Result | Unknown:
    try:
        return work()
    except Unknown as why:
        return type(why)(*why.args)  # the raised one's traceback would keep the whole model alive


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Put `subject`, usually a file's name, in front of any error from the block."""
    try:
        yield
    except TflopsError as error:
        raise type(error)(f"{subject}: {error}") from error.__cause__
    except OSError as error:
        raise TflopsError(f"{subject}: {describe(error)}") from error


@contextmanager
def faults_as_errors() -> Iterator[None]:
    """Turn an unexpected exception from the block into a `TflopsError`.

    It goes around the work on one model of many, so that the others are still counted.
    """
    try:
        yield
    except TflopsError:
        raise
    except Exception as error:
        raise error_for_a_fault(error) from error


def error_for_a_fault(error: Exception) -> TflopsError:
    """Describe an unexpected exception in one line, with the place that raised it."""
    from traceback import extract_tb

    frame = extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    detail = " ".join(str(error).split())[:200]
    return TflopsError(f"{FAULT} ({type(error).__name__} at {place}: {detail}); please report it")


def describe(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def damaged(detail: str) -> TflopsError:
    return TflopsError(f"damaged model: {detail}")


def no_such(what: str, given: str, known: Iterable[str], *, list_all: bool = True) -> TflopsError:
    """Return the error for a wrong name, which suggests the nearest right one."""
    from difflib import get_close_matches

    names = list(dict.fromkeys(known))
    message = f"no {what} {given!r}"
    if close := get_close_matches(given[:200], [name[:200] for name in names], n=1):
        message += f" (did you mean {close[0]!r}?)"
    if names and list_all:
        message += f"; choose from {', '.join(names)}"
    return TflopsError(message)


def install_advice(extra: str) -> str:
    """Return how to install an extra.

    tflops is on no package index, so its bare name would fetch nothing, or a stranger's code.
    """
    return f"in a checkout of tflops, run `pip install '.[{extra}]'`"
