"""What many tests need: the fixture models, and the command as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
NAMES = sorted(path.stem for path in FIXTURES.glob("*.tflite"))
COMMAND = [sys.executable, "-m", "tflops"]

# From the layer settings in fixtures/make.py.
CNN_MACS = 16 * 16 * (8 * 3 * 3 * 3 + 8 * 3 * 3 + 16 * 8) + 1024 * 10
CNN_PARAMS = (8 * 27 + 8) + (8 * 9 + 8) + (16 * 8 + 16) + (1024 * 10 + 10)


def fixture(name):
    return FIXTURES / f"{name}.tflite"


def codes(report):
    return [note.code for note in report.notes]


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


def run(*arguments, env=None, stdin=b"", encoding="utf-8", **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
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


def c_array(data, name="g_model", length=None):
    """As `xxd -i` writes it."""
    rows = (
        ", ".join(f"0x{byte:02x}" for byte in data[i : i + 12]) for i in range(0, len(data), 12)
    )
    body = ",\n  ".join(rows)
    declared = f"unsigned int {name}_len = {length or len(data)};"
    return f"unsigned char {name}[] = {{\n  {body}\n}};\n{declared}\n"


def is_within(old, new):
    """Whether a JSON value is still there, whole, among any newer keys."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new and type(old) is type(new)
