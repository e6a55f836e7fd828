"""Turn network failures into tflops's own messages, and put a deadline on slow calls.

A library's message is not passed on, because it may quote a URL with a secret in it.
"""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from tflops.base.errors import TflopsError, install_advice

_Result = TypeVar("_Result")

CHANGED = "the file changed while it was being read; try again"
CUT_SHORT = "the server's reply was cut short"
_DENIED = "it needs credentials, or a signed address has expired"
_STATUSES = {
    401: _DENIED,
    403: _DENIED,
    404: "no such file",
    429: "too many requests; try again later",
}
_HUB_CODES = {
    "RepoNotFound": "no such repository, or it is private and needs a token",
    "GatedRepo": "the repository is gated; accept its terms on the hub, and give a token",
    "RevisionNotFound": "the repository has no such revision",
    "EntryNotFound": "no such file",
}
_REMOTE_PACKAGES = ("fsspec", "aiohttp", "huggingface_hub", "tenacity", "yarl")
_DEFAULT_TIMEOUT_SECONDS = 20
_TOO_MANY_REQUESTS = 429


def timeout_seconds() -> float:
    """Return how long a server may stay silent, which TFLOPS_TIMEOUT sets."""
    given = os.environ.get("TFLOPS_TIMEOUT") or str(_DEFAULT_TIMEOUT_SECONDS)
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", given) or not float(given):
        raise TflopsError(f"TFLOPS_TIMEOUT must be a positive number of seconds, not {given!r}")
    return float(given)


def with_deadline(timeouts: int, work: Callable[[], _Result]) -> _Result:
    """Return the result of `work`, or raise `TimeoutError` after this many time-outs.

    The work runs in a thread, because some libraries have no time-out of their own.
    """
    future = Future[_Result]()
    seconds = timeouts * timeout_seconds()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


class HttpError(Exception):
    """The server answered with a status that gives no file."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self.status = status
        self.pause = _requested_pause(
            headers, status
        )  # the seconds that the server asks us to wait
        self._meaning = _HUB_CODES.get(headers.get("X-Error-Code", "")) or _STATUSES.get(status)

    def __str__(self) -> str:
        if self.status == _TOO_MANY_REQUESTS and self.pause:
            return f"the server answered 429: too many requests; try again in {self.pause:,} s"
        wait = f" (it asks for a pause of {self.pause:,} s)" if self.pause else ""
        return f"the server answered {self.status}: {self._meaning or 'it sent no file'}{wait}"


def _requested_pause(headers: Mapping[str, str], status: int) -> int:
    """Return the seconds that the server asks a client to wait, or 0.

    `RateLimit` says when a spent quota is renewed. `Retry-After` gives seconds, or a date.
    """
    quotas = [
        dict(re.findall(r";\s*([rt])=(\d{1,9})", e))
        for e in headers.get("RateLimit", "").split(",")
    ]
    waits = [int(each["t"]) for each in quotas if "t" in each and each.get("r", "0") == "0"]
    if status == _TOO_MANY_REQUESTS and waits:
        return max(waits)
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(given := headers.get("Retry-After", ""))
        return max(0, math.ceil(mktime_tz(date) - time.time() if date else float(given)))
    return 0


@contextmanager
def reporting_failures() -> Iterator[None]:
    try:
        yield
    except TflopsError:
        raise
    except Exception as error:  # each driver has exceptions of its own
        raise _as_tflops_error(error) from None


def _as_tflops_error(error: BaseException) -> TflopsError:
    """Return the error to show, judging first by the deepest cause of the exception."""
    chain = [error]
    while len(chain) < 8 and (cause := chain[-1].__cause__):
        chain.append(cause)
    for each in reversed(chain):
        response: Any = getattr(each, "response", None)
        status = getattr(response, "status_code", None)
        name = type(each).__name__
        if isinstance(each, TflopsError):
            return each
        if isinstance(each, HttpError):
            return TflopsError(str(each))
        if isinstance(status, int):
            return TflopsError(str(HttpError(status, response.headers)))
        if (
            isinstance(each, ImportError)
            and (each.name or "").partition(".")[0] in _REMOTE_PACKAGES
        ):
            return TflopsError(f"URLs need the extra remote; {install_advice('remote')}")
        if isinstance(each, ImportError):
            return TflopsError(f"this kind of URL needs another package ({error})")
        if isinstance(each, TimeoutError) or "Timeout" in name:
            return TflopsError("timed out waiting for the server; TFLOPS_TIMEOUT sets the seconds")
        if "Payload" in name or "Disconnected" in name:
            return TflopsError(CUT_SHORT)
    if isinstance(error, FileNotFoundError):
        return TflopsError("no such file or directory")
    if isinstance(error, PermissionError):
        return TflopsError(f"access is denied: {_DENIED}")
    if "Connect" in type(error).__name__:
        return TflopsError(f"cannot connect to the server ({type(error).__name__})")
    return TflopsError(f"cannot read this URL ({type(error).__name__})")
