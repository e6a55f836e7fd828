"""A command that is told to stop leaves nothing behind, and says nothing."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from support.builder import chain
from support.command import COMMAND

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def started(write, files, jobs, number, handling):
    write("zoo/0", chain(500))
    for i in range(1, files):
        os.link("zoo/0", f"zoo/{i}")
    process = subprocess.Popen(
        [*COMMAND, "scan", "zoo", "-o", "out.csv", "--jobs", jobs],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, handling),
    )
    while len(os.listdir()) == 1:
        time.sleep(0.01)
    return process


@pytest.mark.parametrize(("name", "jobs"), [("SIGTERM", "2"), ("SIGHUP", "1"), ("SIGINT", "2")])
def test_however_often_it_is_told(name, jobs, write):
    number = signal.Signals[name]
    with started(write, 2000, jobs, number, signal.SIG_DFL) as process:
        while process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            time.sleep(0.0005)
        assert process.stderr.read() == b""
    assert (process.returncode, os.listdir()) == (128 + number, ["zoo"])


def test_nohup_is_respected(write):
    with started(write, 20, "1", signal.SIGHUP, signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, sorted(os.listdir())) == (0, ["out.csv", "zoo"])
