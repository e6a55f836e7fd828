"""The command as a user runs it."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir
from unittest.mock import patch

import pytest

from support import ROOT

try:
    from tflops.cli.dispatch import run as dispatch
except ModuleNotFoundError:  # a past release, which the generators must catch out
    from tflops.cli import run as dispatch

COMMAND = [sys.executable, "-m", "tflops"]


class Done(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    def refused(self, *words):
        """Exit 2, with one line that holds these words."""
        assert self.returncode == 2, self.stdout + self.stderr
        assert len(self.stderr.splitlines()) == 1, self.stderr
        assert all(word in self.stderr for word in words), self.stderr
        return True


def run(*arguments, env=(), stdin=b"", cwd="."):
    """In this process, which is thirty times as quick as to start another."""
    streams = {
        name: io.TextIOWrapper(io.BytesIO(content), "utf-8", "backslashreplace", newline="")
        for name, content in (("stdin", stdin), ("stdout", b""), ("stderr", b""))
    }
    with patch.multiple(sys, **streams), patch.dict(os.environ, env), chdir(cwd):
        code = dispatch(list(map(str, arguments)))

    def written(name):
        streams[name].flush()
        return streams[name].buffer.getvalue().decode()

    return Done(arguments, code, written("stdout"), written("stderr"))


def run_process(*arguments, env=None, encoding="utf-8", **options):
    """For tests of start-up, encodings, and limits that hold for a whole process."""
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=b"",
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": encoding, **(env or {})},
        timeout=120,
        **options,
    )
    result = Done(
        done.args, done.returncode, done.stdout.decode(encoding), done.stderr.decode(encoding)
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def on_terminal(*arguments, stream="stdout", env=None):
    """What the command writes to one stream when that is a terminal."""
    import pty

    ours, theirs = pty.openpty()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **(env or {})}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], env=env, **streams):
        os.close(theirs)
        seen = b""
        try:
            while chunk := os.read(ours, 65536):
                seen += chunk
        except OSError:
            pass  # how Linux says that the other end has closed
    os.close(ours)
    return seen.decode()


def generated(kind, count, release=None):
    """What `generate.py` prints, for this code or for that of an earlier commit."""
    env = dict(os.environ)
    if release:
        archive = subprocess.run(
            ["git", "archive", release, "tflops"], cwd=ROOT, capture_output=True
        )
        if archive.returncode:
            assert not os.environ.get("GITHUB_ACTIONS"), (
                "ci.yml must fetch the repository's whole history"
            )
            pytest.skip("needs the repository's history")
        subprocess.run(["tar", "x"], input=archive.stdout, check=True)
        env["PYTHONPATH"] = os.getcwd()
    command = [sys.executable, ROOT / "tests/generate.py", kind, str(count)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert f"{count} {kind}, " in done.stdout, done.stderr[-2000:]
    return done.stdout
