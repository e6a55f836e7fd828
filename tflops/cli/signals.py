"""Turn a request to stop into one exception, so that drafts are removed and workers are stopped."""

import atexit
import os
import signal
import time

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows lacks the last
_SECONDS_TO_CLEAN_UP = 5


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number  # as shells report it


class StopRequests:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._deaf_until = 0.0
        numbers = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
        # What is ignored stays so, as under nohup.
        self._numbers = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]

    def listen(self) -> None:
        for number in self._numbers:
            signal.signal(number, self._stop)

    def ignore(self) -> None:
        """Ignore all further requests, once nothing is left to stop."""
        self._deaf_until = float("inf")
        for number in self._numbers:
            atexit.register(signal.signal, number, signal.SIG_IGN)  # or Python restores the default

    def _stop(self, number: int, _: object) -> None:
        if os.getpid() != self._process:  # a forked worker, which has nothing to clean up
            os._exit(Stopped(number).exit_code)
        if time.monotonic() >= self._deaf_until:  # a repeat must not cut the cleaning short
            self._deaf_until = time.monotonic() + _SECONDS_TO_CLEAN_UP
            raise Stopped(number)
