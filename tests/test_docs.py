"""The manual's commands and examples do what it shows. `...` stands for any lines."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import is_dataclass
from glob import glob
from pathlib import Path

import pytest

import tflops
from support import FIXTURES, ROOT, fixture
from support.command import run
from tflops.base import bounds
from tflops.results.certainty import Cause
from tflops.results.records import keys_of as field_names

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_console(block):
    for command, shown in re.findall(r"^\$ tflops (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = run(*(each for word in shlex.split(command, posix=False) for each in expanded(word)))
        pattern = re.escape(shown).replace(re.escape("...\n"), "(?:.*\n)*")
        assert re.fullmatch(pattern, done.stdout), f"{command}\n{done.stdout}"
        assert done.returncode == ("OVER" in shown or "Over budget" in shown), done.stderr
    assert block.count("\n$ ") == block.count("\n$ tflops ") and block.startswith("$ tflops ")


def expanded(word):
    """As a shell would pass it on."""
    return sorted(glob(word)) if "*" in word and '"' not in word else [word.strip('"')]


def run_python(block):
    calls = [f"{name}()\n" for name in re.findall(r"def (test_\w+)", block)]
    Path("example.py").write_text(block + "".join(calls))
    if "__main__" in block:  # it starts processes, which import it again
        subprocess.run([sys.executable, "example.py"], check=True)
    else:
        runpy.run_path("example.py")


def marked(page):
    needs_dask = "from distributed" in page.read_text("utf-8")
    return pytest.param(page, id=page.name, marks=[pytest.mark.dask] if needs_dask else [])


@pytest.mark.parametrize("page", list(map(marked, PAGES)))
def test_examples_and_links(page):
    shutil.copytree(FIXTURES, "fixtures")
    text = page.read_text("utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "toml":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language in ("console", "python"):
            (run_console if language == "console" else run_python)(block)
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()


def keys_in(value):
    children = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    )
    own = set(value) if isinstance(value, dict) else set()
    if "options" in own:
        return own
    return own.union(*map(keys_in, children))


def test_every_json_key_is_documented():
    documents = [
        {**tflops.analyze(fixture("norms")).to_dict(), "settings": None},
        tflops.check(fixture("cnn"), max_macs=1).to_dict(),
        tflops.diff(fixture("cnn"), fixture("norms")).to_dict(),
        next(tflops.scan(fixture("cnn"))).to_dict(),
    ]
    words = set(re.findall(r"[\w-]+", (ROOT / "docs/formats.md").read_text("utf-8")))
    assert (
        keys_in(documents)
        | set(Cause) - {Cause.UNSIZED_WORK, Cause.ACROSS_BATCH, Cause.PARTLY_MEASURED}
        <= words
    )


def test_every_field_of_a_result_is_listed():
    api, formats = ((ROOT / "docs" / page).read_text("utf-8") for page in ("api.md", "formats.md"))
    for name in tflops.__all__:
        assert re.search(f"`{name}[`(]|tflops.{name}", api), name
        is_result = name not in ("CustomRule", "Operator")
        if is_result and (is_dataclass(record := getattr(tflops, name)) or record is tflops.Row):
            assert set(field_names(record)) <= set(re.findall(r"\w+", formats)), name


def test_the_limits_are_documented():
    text = (ROOT / "docs/limits.md").read_text("utf-8")
    counts = bounds.RANK, bounds.OPERATORS, bounds.TENSORS, bounds.SIGNATURES, bounds.CALL_DEPTH
    counts += bounds.FOLDED_VALUES, bounds.ARCHIVE_MEMBERS, bounds.VISITS, bounds.PLANNER_STEPS
    assert all(f" {count:,}" in text for count in counts)


def test_the_architecture_quotes_the_code():
    quoted = re.findall(
        r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S
    )
    for block, path in zip(quoted, ["ops/convolution.py", "count/walk/walker.py"], strict=False):
        assert "".join(block.split()) in "".join(
            (ROOT / "tflops" / path).read_text("utf-8").split()
        )
