"""The command line: parse, call the library, print, and choose the exit code."""

import atexit
import gc
import os
import signal
import sys
import time

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows lacks the last
_SECONDS_TO_CLEAN_UP = 5


def main() -> None:
    # numpy would start a thread for each core, and we multiply no matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and graphs make many objects and little garbage.
    gc.set_threshold(500_000)
    requests = _StopRequests()
    try:
        requests.listen()
        from tflops.cli.dispatch import run_and_flush  # only now, so that all this applies to it

        code = run_and_flush(sys.argv[1:])
        requests.ignore()
    except _Stopped as stop:
        requests.ignore()
        code = stop.exit_code
    gc.freeze()  # or the collector would go over them all on the way out
    sys.exit(code)


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number  # as shells report it


class _StopRequests:
    """Turns a request to stop into one exception, so that temporary files and workers go."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._ignoring_until = 0.0
        numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
        # What is ignored stays so, as under nohup.
        self._numbers = [each for each in numbers if signal.getsignal(each) != signal.SIG_IGN]

    def listen(self) -> None:
        for number in self._numbers:
            signal.signal(number, self._stop)

    def ignore(self) -> None:
        """Ignore all further requests, once nothing is left to stop."""
        self._ignoring_until = float("inf")
        for number in self._numbers:
            atexit.register(signal.signal, number, signal.SIG_IGN)  # or Python restores the default

    def _stop(self, number: int, _: object) -> None:
        if os.getpid() != self._process:  # a forked worker, which has nothing to clean up
            os._exit(_Stopped(number).exit_code)
        if time.monotonic() >= self._ignoring_until:  # a repeat must not cut the cleaning short
            self._ignoring_until = time.monotonic() + _SECONDS_TO_CLEAN_UP
            raise _Stopped(number)
