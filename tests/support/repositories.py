"""Generate repositories, edits, budget files and command lines, and hold `check` to a reference.

A check passes only if nothing that ships is over a limit or has grown past it. The reference knows
what ships, what it replaced, and each model's figures in closed form. `check` may refuse what is
ambiguous. It never exits 0 where the reference does not, and in an ordinary case the two agree.
"""

import json
import os
import random
import shlex
import shutil
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from support.builder import Model, graph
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
    "git diverged",
    "git submodule",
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


class Net(NamedTuple):
    """A dense layer beside a wide activation, in a file with bytes that nothing uses."""

    units: int
    width: int
    filler: int
    is_compiled: bool = False

    @property
    def figures(self):
        """FLOPs, size and peak. Those that a compiler hides are None."""
        size = len(model_of(self))
        if self.is_compiled:
            return None, size, None
        return 8 * self.units, size, 8 * self.width + 4 * self.units


class Budget(NamedTuple):
    path: str  # a folder, a file, or a folder and "/*.tflite"
    most_units: int | None = None
    too_wide: int | None = None  # its arena has room for the tensors alone of a model this wide
    excluded: str | None = None
    limits_macs: bool = False  # a generous limit on another figure's growth

    @property
    def limits(self):
        macs = {"max-macs": 4 * self.most_units} if self.most_units else {}
        return macs | ({"max-arena": 8 * self.too_wide + 272} if self.too_wide else {})

    def covers(self, address):
        file, folder = address.partition("::")[0], self.path.removesuffix("/*.tflite")
        if folder != self.path:
            is_in = os.path.dirname(file) == folder and file.endswith(".tflite")
        else:
            is_in = file == folder or file.startswith(folder + "/")
        return is_in and file != self.excluded


def worst(codes):
    return max(codes, key=[PASS, UNDECIDED, OVER, ERROR].index, default=ERROR)


def growth(old, new):
    """The verdicts on some models that take the place of others, with 10% allowed."""
    befores, afters = (zip(*[each.figures for each in side], strict=True) for side in (old, new))
    for before, after in zip(befores, afters, strict=True):
        if None not in before and 10 * sum(filter(None, after)) > 11 * sum(before):
            yield OVER
        else:
            yield UNDECIDED if None in before + after else PASS


def absolute(net, budget, case):
    if budget.most_units and net.is_compiled:
        yield PASS if case.allows_incomplete else UNDECIDED
    elif budget.most_units:
        yield OVER if net.units > budget.most_units else PASS
    if budget.too_wide:
        yield OVER if net.is_compiled or net.width >= budget.too_wide else PASS


def reference(case):
    gone = {address: net for address, net in case.old.items() if address not in case.new}
    partners, codes = {}, [ERROR] * (case.trap is not None)
    shipped = [
        (b, a, net) for b in case.budgets for a, net in sorted(case.new.items()) if b.covers(a)
    ]
    for budget, address, net in shipped:
        if address not in partners:
            partners[address] = case.lone or case.old.get(address)
            if not partners[address] and (moved := [a for a in gone if gone[a] == net]):
                partners[address] = gone.pop(moved[0])
        codes += [PASS, *absolute(net, budget, case)]
        if partners[address] not in (None, net):
            codes += growth([partners[address]], [net])
    for budget in case.budgets:
        gained = [net for b, a, net in shipped if b is budget and not partners[a]]
        lost = [net for address, net in gone.items() if budget.covers(address)]
        if gained and case.has_file and budget.path in case.new:
            # A model with a budget of its own is compared with a gone one that it seems to replace.
            # `pull_requests.py` generates those cases, and knows each model's ancestor.
            is_git = case.baseline.startswith("git")
            new = Path(budget.path)
            olds = [Path(address.partition("::")[0]) for address in gone]
            case.may_have_a_predecessor |= any(
                is_git or old.parent == new.parent or old.name == new.name for old in olds
            )
        if gained and lost:
            codes += growth(lost, gained)
        elif gained and not case.allows_new:
            codes.append(UNDECIDED)
    if codes and case.baseline.startswith("git") and case.has_file:
        old_files = {address.partition("::")[0] for address in case.old}
        for file in set(case.files) - old_files:
            if not any(each.covers(file) or each.excluded == file for each in case.budgets):
                codes.append(UNDECIDED)
    return worst(codes)


class Case:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self._units = draw.sample(range(20, 60), 20)
        self.old = {self.address(): self.net() for _ in range(draw.randint(1, 5))}
        self.new = dict(self.old)
        for _ in range(draw.randint(0, 3)):
            self.edit()
        self.baseline = draw.choice(BASELINES)
        self.lone = Net(50, 3000, 4000) if self.baseline == "model" else None
        self.allows_incomplete = draw.random() < 0.3
        self.has_file, self.allows_new = draw.random() < 0.5, draw.random() < 0.4
        self.budgets = [self.budget() for _ in range(draw.randint(1, 2) if self.has_file else 1)]
        self.may_have_a_predecessor = False
        self.trap = draw.choice(TRAPS) if draw.random() < 0.1 else None
        if self.trap:
            self.has_file, self.budgets = True, [Budget("models")]
        self.inside = draw.choice([".", ".", os.path.dirname(draw.choice(self.files))])
        if self.baseline == "git submodule":  # inside it, its own history is meant
            self.inside = "."

    @property
    def files(self):
        return sorted({address.partition("::")[0] for address in self.new})

    @property
    def is_ordinary(self):
        """Git knows every path. Another baseline is ordinary for the folder that it was made of."""
        if self.trap or self.baseline.startswith(("git", "model")):
            return not self.trap
        if self.baseline == "scan 0.1" and self.old != self.new:
            return False  # it does not record its flags
        is_compiled = any(each.is_compiled for each in self.new.values())
        if is_compiled and self.baseline.startswith("scan"):
            return False  # a plain scan has no digests to tell an unchanged model by
        if self.baseline != "saved" and not set(self.files) & {e.split("::")[0] for e in self.old}:
            return False  # nothing shows that it is their baseline
        is_whole = self.inside == "." and all(each.path == "models" for each in self.budgets)
        # A scan of one subfolder cannot be told from a scan of its predecessor.
        shows_its_root = os.path.commonpath(map(os.path.dirname, self.old)) == "models"
        if self.baseline == "folder":
            return is_whole
        return shows_its_root and (is_whole or self.baseline in ("saved", "scan"))

    def address(self):
        return f"{self.draw.choice(FOLDERS)}/{self.draw.choice(LEAVES)}"

    def net(self):
        draw = self.draw
        width, filler = draw.choice([1000, 2000, 3000]), draw.choice([0, 2000, 4000])
        return Net(self._units.pop(), width, filler, is_compiled=draw.random() < 0.08)

    def edit(self):
        known, fresh = self.draw.choice(list(self.new)), self.address()
        kinds = ["change", "change", "add", "add", "replace", "remove", "move", "copy"]
        match self.draw.choice(kinds):
            case "change":
                field = self.draw.choice(Net._fields)
                value = field == "is_compiled" or getattr(self.net(), field)
                self.new[known] = self.new[known]._replace(**{field: value})
            case "add":
                self.new[fresh] = self.net()
            case "replace":
                del self.new[known]
                self.new[fresh] = self.net()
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
        too_wide = draw.choice([None] * 6 + [3000, 4000])
        budget = Budget(draw.choice(paths), draw.choice([None, None, 60, 50]), too_wide)
        others = [each for each in self.files if each != file]
        if self.has_file and others and draw.random() < 0.2:
            budget = budget._replace(excluded=draw.choice(others))
        return budget._replace(limits_macs=self.has_file and draw.random() < 0.4)

    def exit_code(self):
        """In an empty folder."""
        os.mkdir("repo")
        with chdir("repo"):
            write_tree(self.old)
            baseline = self.make_baseline()
            replace_tree(self.new)
            if self.baseline == "git submodule":
                commit_all("models")
            flags = ["--allow-new"] * self.allows_new + self.add_a_scratch_file()
            flags += ["--allow-incomplete"] * self.allows_incomplete
            if self.has_file:
                Path("tflops.toml").write_text(self.budget_file(baseline))
            else:
                flags += self.command_line(baseline)
            flags += self.set_the_trap()
            done = run("check", *flags, cwd=self.inside)
            self.failed_cure = self.try_the_cure(done.stdout.strip().rpartition("\n")[2], flags)
            return done.returncode

    def try_the_cure(self, last_line, flags):
        """Do what the check's last line says. Return that line if the check still fails."""
        if last_line.startswith("tflops update"):
            run(*shlex.split(last_line)[1:], cwd=self.inside)
        elif last_line.startswith("--accept"):
            flags = [*flags, *last_line.split()]
        else:
            return None
        return last_line if run("check", *flags, cwd=self.inside).returncode else None

    def make_baseline(self):
        draw = self.draw
        saved = draw.choice(["main", "ci/main", "../main"]) + draw.choice(
            [".csv", ".json", ".jsonl"]
        )
        os.makedirs("ci")
        if self.baseline.startswith("git"):
            return self.make_history()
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

    def make_history(self):
        if self.baseline == "git submodule":
            commit_all("models")
        commit_all()
        if self.baseline == "git diverged":  # main goes on, to larger or smaller models
            git("branch", "feature")
            other = self.draw.choice([Net(1, 4, 0), Net(99, 9000, 9000)])
            replace_tree(dict.fromkeys(self.old, other))
            commit_all()
            git("switch", "-q", "feature")
            commit_all()
        return "git:main"

    def add_a_scratch_file(self):
        if self.baseline != "git" or self.trap or self.draw.random() < 0.7:
            return []
        git("add", "-A")
        Path("models/scratch.tflite").write_text("not a model")
        return ["--tracked"]

    def budget_file(self, baseline):
        slash = self.draw.choice("/\\")
        lines = [f"baseline = '{'models' if self.trap == 'own path' else baseline}'"]
        lines.append("max-increase = '10%'")
        for budget in self.budgets:
            lines += ["[[budget]]", f"path = '{budget.path.replace('/', slash)}'"]
            lines += [f"{key} = {most}" for key, most in budget.limits.items()]
            lines += [f"exclude = '{budget.excluded}'"] if budget.excluded else []
            lines += ["max-increase = 'macs=1M'"] * budget.limits_macs
        return "\n".join(lines) + "\n"

    def command_line(self, baseline):
        (budget,) = self.budgets
        if baseline != "git:main":
            baseline = os.path.relpath(baseline, self.inside)
        limit = [f"--{key}={most}" for key, most in budget.limits.items()]
        path = os.path.relpath(budget.path, self.inside)
        return [path, "--baseline", baseline, "--max-increase", "10%", *limit]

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
def model_of(net):
    g = graph()
    x, wide = g.input((1, 4)), g.input((1, net.width))
    g.model.buffer(bytes(net.filler))
    if net.is_compiled:
        g.op("edgetpu-custom-op", [x, wide], (1, net.units))
    else:
        g.returns(g.dense(x, net.units), g.like("RELU", wide))
    return g.build()


def replace_tree(models):
    for path in Path("models").iterdir():
        if path.name != ".git":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    write_tree(models)


def with_a_repeated_key():
    model = Model()
    for units in (1, 1000):
        g = model.graph()
        g.dense(g.input((1, 4)), units)
        model.signature("serve", g)
    return model.build()


def write_tree(models, build=model_of):
    files = {}
    for address, net in models.items():
        file, _, member = address.partition("::")
        files.setdefault(file, {})[member] = build(net)
    for file, members in files.items():
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_bytes(members.get("") or zipped(members))


def trial(seed):
    case = Case(seed)
    with TemporaryDirectory() as folder, chdir(folder):
        code = case.exit_code()
    expected, faults = reference(case), []
    what = f"{case.trap or case.baseline}: exit {code}, and the reference {expected}"
    if case.may_have_a_predecessor and (code != PASS or expected == UNDECIDED):
        pass
    elif code == PASS and expected != PASS:
        faults.append(f"passed by accident, {what}")
    elif case.is_ordinary and code != expected:
        faults.append(f"disagreed, {what}")
    if case.failed_cure:
        faults.append(f"the cure failed, {what}: {case.failed_cure}")
    outcome = "agreed" if code == expected else "refused" if code == ERROR else "failed otherwise"
    return ["ordinary" if case.is_ordinary else "trap" if case.trap else "unusual", outcome], faults
