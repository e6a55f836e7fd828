"""Generate repositories, edits, budget files and command lines, and hold `check` to a reference.

The reference knows each model's true partner and limits. `check` may refuse what is ambiguous. It
never exits 0 where the reference does not, and in an ordinary case the exit codes are equal.
"""

import json
import os
import random
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from support.builder import Model, mlp
from support.command import run
from support.git import commit_all, git
from support.models import until_the_data_say
from support.packing import zipped

FOLDERS = ("models", "models", "models/tiny", "models/big", "models/tiny/int8")
LEAVES = (
    "model.tflite",
    "model.tflite",
    "a.tflite",
    "pack.zip::model.tflite",
    "pack.zip::b.tflite",
)
BASELINES = (
    "git",
    "git",
    "saved",
    "scan",
    "scan",
    "scan inside",
    "scan 0.1",
    "folder",
    "folder",
    "model",
)
TRAPS = ("loop", "both forms", "own path", "repeated signature", "pointer")
PASS, OVER, ERROR, UNDECIDED = 0, 1, 2, 3
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 99\n" % (b"0" * 64)


class Budget(NamedTuple):
    path: str  # a folder, a file, or a folder and "/*.tflite"
    most_units: int | None = None
    excluded: str | None = None
    limits_size: bool = False  # a generous limit on another figure's growth

    def covers(self, address):
        file, folder = address.partition("::")[0], self.path.removesuffix("/*.tflite")
        if folder != self.path:
            is_in = os.path.dirname(file) == folder and file.endswith(".tflite")
        else:
            is_in = file == folder or file.startswith(folder + "/")
        return is_in and file != self.excluded


def reference(case):
    """A model is its number of units, which no other model has."""
    gone = [units for address, units in case.old.items() if address not in case.new]
    partners, codes = {}, [ERROR] * (case.trap is not None)
    for budget in case.budgets:
        for address, units in case.new.items():
            if not budget.covers(address):
                continue
            if address not in partners:
                partners[address] = case.lone or case.old.get(address)
                if not partners[address] and units in gone:
                    partners[address] = gone.pop(gone.index(units))
            if (before := partners[address]) is None:
                codes.append(PASS if case.allows_new else UNDECIDED)
            else:
                codes.append(OVER if units > before * 1.1 else PASS)
            codes.append(OVER if units > (budget.most_units or units) else PASS)
    return max(codes, key=[PASS, UNDECIDED, OVER, ERROR].index, default=ERROR)


class Case:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self._sizes = draw.sample(range(20, 200), 40)
        self.old = {self.address(): self._sizes.pop() for _ in range(draw.randint(1, 5))}
        self.new = dict(self.old)
        for _ in range(draw.randint(0, 3)):
            self.edit()
        self.baseline = draw.choice(BASELINES)
        self.lone = 300 if self.baseline == "model" else None
        self.has_file, self.allows_new = draw.random() < 0.5, draw.random() < 0.4
        self.budgets = [self.budget() for _ in range(draw.randint(1, 2) if self.has_file else 1)]
        self.trap = draw.choice(TRAPS) if draw.random() < 0.1 else None
        if self.trap:
            self.has_file, self.budgets = True, [Budget("models")]
        self.inside = draw.choice([".", ".", os.path.dirname(draw.choice(self.files))])

    @property
    def files(self):
        return sorted({address.partition("::")[0] for address in self.new})

    @property
    def is_ordinary(self):
        """Git knows every path. Another baseline is ordinary for the folder that it was made of."""
        if self.trap or self.baseline in ("git", "model"):
            return not self.trap
        is_whole = self.inside == "." and all(each.path == "models" for each in self.budgets)
        # A scan of one subfolder cannot be told from a scan of its predecessor.
        shows_its_root = os.path.commonpath(map(os.path.dirname, self.old)) == "models"
        if self.baseline == "folder":
            return is_whole
        return shows_its_root and (is_whole or self.baseline in ("saved", "scan"))

    def address(self):
        return f"{self.draw.choice(FOLDERS)}/{self.draw.choice(LEAVES)}"

    def edit(self):
        known, fresh = self.draw.choice(list(self.new)), self.address()
        match self.draw.choice(["resize", "add", "add", "remove", "move", "copy"]):
            case "resize":
                self.new[known] = self._sizes.pop()
            case "add":
                self.new[fresh] = self._sizes.pop()
            case "remove" if len(self.new) > 1:
                del self.new[known]
            case "move" if "::" not in known + fresh:
                self.new[fresh] = self.new.pop(known)
            case "copy" if "::" not in known + fresh:
                self.new[fresh] = self.new[known]

    def budget(self):
        draw, file = self.draw, self.draw.choice(self.files)
        paths = ["models", "models", os.path.dirname(file), file]
        paths += [os.path.dirname(file) + "/*.tflite"] * file.endswith(".tflite")
        budget = Budget(draw.choice(paths), draw.choice([None, None, 250, 150]))
        others = [each for each in self.files if each != file]
        if self.has_file and others and draw.random() < 0.2:
            budget = budget._replace(excluded=draw.choice(others))
        return budget._replace(limits_size=self.has_file and draw.random() < 0.4)

    def exit_code(self):
        """In an empty folder."""
        os.mkdir("repo")
        with chdir("repo"):
            write_tree(self.old)
            baseline = self.make_baseline()
            shutil.rmtree("models")
            write_tree(self.new)
            flags = ["--allow-new"] * self.allows_new + self.add_a_scratch_file()
            if self.has_file:
                Path("tflops.toml").write_text(self.budget_file(baseline))
            else:
                flags += self.command_line(baseline)
            flags += self.set_the_trap()
            return run("check", *flags, cwd=self.inside).returncode

    def make_baseline(self):
        draw = self.draw
        saved = draw.choice(["main", "ci/main", "../main"]) + draw.choice(
            [".csv", ".json", ".jsonl"]
        )
        os.makedirs("ci")
        if self.baseline == "git":
            commit_all()
            return "git:main"
        os.mkdir(".git")
        if self.baseline == "model":
            return Path("../old.tflite").write_bytes(model_of(self.lone)) and "../old.tflite"
        if self.baseline == "folder":
            return shutil.copytree("models", draw.choice(["../old", "../base/models", "ci/old"]))
        if self.baseline == "saved":
            run("check", "models", "--save-baseline", saved)
        elif self.baseline == "scan inside":
            run("scan", ".", "-j", 1, "-o", os.path.abspath(saved), cwd="models")
        else:
            rows = run(
                "scan",
                draw.choice(["models", ".", os.path.abspath("models")]),
                "-j",
                1,
                "-f",
                "jsonl",
            ).lines
            slash, kept = draw.choice("/\\"), 12 if self.baseline == "scan 0.1" else None
            for row in rows:
                file, mark, member = row["model"].partition("::")
                row["model"] = file.replace("/", slash) + mark + member
            saved = saved.rpartition(".")[0] + ".json"
            Path(saved).write_text(json.dumps([dict(list(row.items())[:kept]) for row in rows]))
        return saved

    def add_a_scratch_file(self):
        if self.baseline != "git" or self.trap or self.draw.random() < 0.7:
            return []
        git("add", "-A")
        Path("models/scratch.tflite").write_text("not a model")
        return ["--tracked"]

    def budget_file(self, baseline):
        slash = self.draw.choice("/\\")
        lines = [f"baseline = '{'models' if self.trap == 'own path' else baseline}'"]
        lines.append("max-increase = 'macs=10%'")
        for budget in self.budgets:
            lines += ["[[budget]]", f"path = '{budget.path.replace('/', slash)}'"]
            lines += [f"max-macs = {4 * budget.most_units}"] if budget.most_units else []
            lines += [f"exclude = '{budget.excluded}'"] if budget.excluded else []
            lines += ["max-increase = 'size=1MB'"] * budget.limits_size
        return "\n".join(lines) + "\n"

    def command_line(self, baseline):
        (budget,) = self.budgets
        if baseline != "git:main":
            baseline = os.path.relpath(baseline, self.inside)
        limit = ["--max-macs", 4 * budget.most_units] if budget.most_units else []
        path = os.path.relpath(budget.path, self.inside)
        return [path, "--baseline", baseline, "--max-increase", "macs=10%", *limit]

    def set_the_trap(self):
        """Each of these must keep a check from passing."""
        match self.trap:
            case "loop":
                shutil.rmtree("models")
                write_tree({"models/loop.tflite": 1}, until_the_data_say)
                run("scan", "models", "--loop-iterations", 1000, "-o", "loop.csv")
                write_tree({"models/loop.tflite": 50}, until_the_data_say)
                self.inside = "."
                return ["--loop-iterations", 5, "--baseline", "loop.csv"]
            case "both forms":
                generous = "[[tool.tflops.budget]]\npath = 'models'\nmax-macs = '1G'\n"
                Path("tflops.toml").write_text(
                    f"[[budget]]\npath = 'models'\nmax-macs = 1\n{generous}"
                )
            case "repeated signature":
                Path("tflops.toml").write_text("path = 'models'\nmax-macs = 1000")
                Path("models/twice.tflite").write_bytes(with_a_repeated_key())
            case "pointer":
                Path("tflops.toml").write_text("path = 'models'\nmax-macs = 1000")
                Path("models/app" + self.draw.choice([".zip", ".apk", ".tar.gz"])).write_bytes(
                    POINTER
                )
        return []


@cache
def model_of(units):
    return mlp(4, units)


def with_a_repeated_key():
    model = Model()
    for units in (1, 1000):
        g = model.graph()
        g.dense(g.input((1, 4)), units)
        model.signature("serve", g)
    return model.build()


def write_tree(models, build=model_of):
    files = {}
    for address, units in models.items():
        file, _, member = address.partition("::")
        files.setdefault(file, {})[member] = build(units)
    for file, members in files.items():
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_bytes(members.get("") or zipped(members))


def trial(seed):
    case = Case(seed)
    with TemporaryDirectory() as folder, chdir(folder):
        code = case.exit_code()
    expected, faults = reference(case), []
    what = f"{case.trap or case.baseline}: exit {code}, and the reference {expected}"
    if code == PASS and expected != PASS:
        faults.append(f"passed by accident, {what}")
    elif case.is_ordinary and code != expected:
        faults.append(f"disagreed, {what}")
    outcome = "agreed" if code == expected else "refused" if code == ERROR else "failed otherwise"
    return ["ordinary" if case.is_ordinary else "trap" if case.trap else "unusual", outcome], faults
