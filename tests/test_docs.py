"""The manual's commands and examples do what it shows. `...` stands for any lines."""

import doctest
import os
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
from support.git import git
from tflops.base import bounds

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs/reference"
GENERATED = ("commands.md", "json.md", "notes.md")
MAPPINGS = (
    *("options", "settings", "certainty", "at_least", "model_at_least"),
    *("parts", "flash", "file_parts"),
)
FAILURES = ("OVER", "UNDECIDED", "**Over budget")


def run_console(block):
    """Run a block's commands. Return the block with their real output where it shows another."""
    assert block.startswith("$ ")
    current = ""
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        words = [each for word in shlex.split(command, posix=False) for each in expanded(word)]
        printed = run_command(*words)
        pattern = re.escape(shown).replace(re.escape("...\n"), "(?:.*\n)*")
        current += f"$ {command}\n{shown if re.fullmatch(pattern, printed) else printed}"
    return current


def run_command(program, *arguments):
    """Run tflops, or one of the few other commands that the guides use. Return what it prints."""
    if program == "tflops":
        done = run(*arguments)
        has_failed = any(line.startswith(FAILURES) for line in done.stdout.splitlines())
        assert bool(done.returncode) == has_failed and done.returncode != 2, done.stderr
        return done.stdout
    if program == "git":
        return git(*arguments)
    if program == "cat":
        return Path(*arguments).read_text("utf-8")
    {"cd": os.chdir, "cp": shutil.copy, "mv": os.rename, "mkdir": os.makedirs}[program](
        *(each for each in arguments if each != "-p")
    )
    return ""


def expanded(word):
    """As a shell would pass it on."""
    return sorted(glob(word)) if "*" in word and '"' not in word else [word.strip('"')]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def run_python(block):
    Path("example.py").write_text(block)
    runpy.run_path("example.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_and_links(page, request):
    shutil.copytree(FIXTURES, "fixtures")
    shutil.copytree(ROOT / "examples", "examples")
    text = page.read_text("utf-8")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S)
    assert 2 * len(blocks) == len(re.findall(r"^ *```", text, re.M)), "a block was not found"
    if page.parent.name == "guides" or page.name == "README.md":
        assert {"console", "python"} & {language for language, _ in blocks}
    done = ""
    for language, block in blocks:
        if language == "toml":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "python":
            run_python(block)
        elif language == "console":
            before, _, after = text.partition(f"```console\n{block}```")
            done += f"{before}```console\n{run_console(block)}```"
            text = after
    text = done + text
    if request.config.getoption("--update-golden"):
        page.write_text(text, "utf-8")
    assert page.read_text("utf-8") == text
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        if path.startswith("https://"):
            continue
        assert (target := page.parent / path if path else page).exists()
        assert not anchor or anchor in anchors_in(target), (path, anchor)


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


@pytest.mark.parametrize("name", GENERATED)
def test_the_reference_is_current(name, request):
    page = REFERENCE / name
    current = reference.with_tables(page.read_text("utf-8"))
    if request.config.getoption("--update-golden"):
        page.write_text(current, "utf-8")
    assert page.read_text("utf-8") == current and current.count("\n| `") > 50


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
    sections = (REFERENCE / "json.md").read_text("utf-8").split("\n## ")[1:]
    return {each.split()[0]: re.findall(r"^\| `(\w+)` \|", each, re.M) for each in sections}


def test_every_json_object_has_exactly_the_keys_of_a_documented_record():
    cnn, int8 = fixture("cnn"), fixture("cnn_int8")
    difference = tflops.diff(cnn, int8).to_dict()
    documents = [
        *(tflops.analyze(fixture(name)).to_dict() for name in ("norms", "language")),
        tflops.analyze(int8, target="cortex-m4").to_dict(),
        tflops.check(cnn, max_macs=1, baseline=int8, max_increase=0).to_dict(),
        difference | {"old": None, "new": None, "totals": list(difference["totals"].values())},
        next(tflops.scan(cnn)).to_dict(),
        tflops.savings(cnn).to_dict(),
    ]
    found = set(objects_in(documents))
    assert len(found) > 15 and found <= set(map(frozenset, keys_in_the_manual().values()))
    assert {*difference["old"]} <= {*documents[0]}


def test_every_exported_name_is_documented():
    text = "".join((REFERENCE / name).read_text("utf-8") for name in ("python.md", "json.md"))
    assert [e for e in tflops.__all__ if not re.search(f"`{e}[`(]|## {e}\n", text)] == []


def test_the_limits_are_documented():
    text = (REFERENCE / "bounds.md").read_text("utf-8")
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
