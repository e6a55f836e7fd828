"""The manual's commands and examples do what it shows. `...` stands for any lines."""

import doctest
import re
import runpy
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest

import tflops
from support import FIXTURES, ROOT, fixture, reference
from support.builder import with_mystery
from support.command import run
from tflops.base import bounds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = ROOT / "docs/reference.md"
WITHOUT_EXAMPLES = ("architecture.md", "benchmarks.md")
MAPPINGS = ("options", "settings", "certainty", "at_least", "model_at_least", "parts", "flash")


def run_console(block):
    """Run a block's commands. Return the block with their real output where it shows another."""
    assert block.count("\n$ ") == block.count("\n$ tflops ") and block.startswith("$ tflops ")
    current = ""
    for command, shown in re.findall(r"^\$ tflops (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        done = run(*(each for word in shlex.split(command, posix=False) for each in expanded(word)))
        pattern = re.escape(shown).replace(re.escape("...\n"), "(?:.*\n)*")
        output = shown if re.fullmatch(pattern, done.stdout) else done.stdout
        assert done.returncode == ("OVER" in output or "Over budget" in output), done.stderr
        current += f"$ tflops {command}\n{output}"
    return current


def expanded(word):
    """As a shell would pass it on."""
    return sorted(glob(word)) if "*" in word and '"' not in word else [word.strip('"')]


def run_python(block):
    Path("example.py").write_text(block)
    runpy.run_path("example.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, request):
    shutil.copytree(FIXTURES, "fixtures")
    text = page.read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)
    assert 2 * len(blocks) == len(re.findall(r"^ *```", text, re.M)), "a block was not found"
    if page.name not in WITHOUT_EXAMPLES:
        assert {"console", "python"} & {language for language, _ in blocks}
    for language, block in blocks:
        if language == "toml":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "python":
            run_python(block)
        elif language == "console":
            text = text.replace(block, run_console(block))
    if request.config.getoption("--update-golden"):
        page.write_text(text, "utf-8")
    assert page.read_text("utf-8") == text
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        assert (target := page.parent / path if path else page).exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


@pytest.mark.parametrize(
    "name", ["analyze", "check", "diff", "scan", "sweep", "savings", "CustomRule"]
)
def test_the_example_in_a_docstring(name, write):
    shutil.copy(fixture("cnn"), "model.tflite")
    shutil.copy(fixture("cnn_int8"), "model_int8.tflite")
    write("custom.tflite", with_mystery(4, 8, name="MyOp"))
    text = getattr(tflops, name).__doc__
    example = doctest.DocTestParser().get_doctest(text, {"tflops": tflops}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert "Args:" in text and attempted > 0 and failed == 0


def test_the_reference_is_current(request):
    current = reference.with_tables(REFERENCE.read_text("utf-8"))
    if request.config.getoption("--update-golden"):
        REFERENCE.write_text(current, "utf-8")
    assert REFERENCE.read_text("utf-8") == current


def objects_in(value, key=None):
    """The keys of each JSON object that is a record, and no mapping."""
    if isinstance(value, dict) and key not in MAPPINGS:
        yield frozenset(value)
    if isinstance(value, dict) and key not in ("options", "settings"):
        for name, each in value.items():
            yield from objects_in(each, name)
    for each in value if isinstance(value, list) else ():
        yield from objects_in(each, key)


def keys_in_the_manual():
    """The keys of each record, read from the manual's own text."""
    text = REFERENCE.read_text("utf-8")
    figures = " ".join(re.findall(r"^\| `(\w+)` \| [A-Z]", text, re.M))
    rows = re.findall(r"^\| `(\w+)` \| `(.*)` \|$", text, re.M)
    found = {record: keys.replace("FIGURES", figures).split() for record, keys in rows}
    return found | {
        "Totals": [key for key in found["Totals"] if not key.startswith(("ram_", "estimated_"))]
    }


def test_every_json_object_has_exactly_the_keys_of_a_documented_record():
    cnn, int8 = fixture("cnn"), fixture("cnn_int8")
    difference = tflops.diff(cnn, int8).to_dict()
    documents = [
        *(tflops.analyze(fixture(name)).to_dict() for name in ("norms", "language")),
        tflops.analyze(int8, target="cortex-m4").to_dict(),
        tflops.check(cnn, max_macs=1, baseline=int8, max_increase=0).to_dict(),
        difference | {"old": None, "new": None, "totals": list(difference["totals"].values())},
        next(tflops.scan(cnn)).to_dict(),
    ]
    found = set(objects_in(documents))
    assert len(found) > 15 and found <= set(map(frozenset, keys_in_the_manual().values()))
    assert {*difference["old"]} <= {*documents[0]}


def test_every_exported_name_is_documented():
    text = REFERENCE.read_text("utf-8")
    assert [name for name in tflops.__all__ if not re.search(f"`{name}[`(]", text)] == []


def test_the_limits_are_documented():
    text = REFERENCE.read_text("utf-8")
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
