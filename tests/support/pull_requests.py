"""Generate a repository with a budget file and a pull request, and run `check` and `update` on it.

The pull request renames, deletes, adds, changes or bumps the version of some models, and may edit
the budget file. The reference knows each model's ancestor and its figures in closed form:

- A check never passes if a model has grown, unless `update` was given that model's name.
- `update` with no model loosens no limit, keeps the user's comments, and has nothing to do twice.
- The cure that a check prints makes it pass.
- A limit that was raised by hand is listed in `budget_changes`.
"""

import os
import random
import re
import shlex
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from support.command import run
from support.git import commit_all, git
from support.repositories import Net, model_of

STEMS = ("wake", "gesture", "people", "keyword", "anomaly", "depth")
FOLDERS = ("models", "models/audio", "app/assets")
FORMS = ("init", "init folders", "globs", "pyproject")
IN_CI = ("--baseline", "git:main", "--max-increase", "5%")
COMMENT = "# Ask the firmware team before you raise this."


class PullRequest:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.form = draw.choice(FORMS)
        self._stems = draw.sample(STEMS, len(STEMS))
        self._units = draw.sample(range(100, 400, 3), 30)
        self.old = {self.fresh_path(): self.fresh_net() for _ in range(draw.randint(2, 4))}
        self.new = dict(self.old)
        self.ancestors = {path: path for path in self.old}
        self.flags = [*IN_CI, *["--allow-new"] * (draw.random() < 0.7)]
        for path in draw.sample(sorted(self.old), draw.randint(1, 2)):
            self.edit(path)

    def fresh_path(self):
        return f"{self.draw.choice(FOLDERS)}/{self._stems.pop()}_v1.tflite"

    def fresh_net(self):
        return Net(self._units.pop(), 1000, 0)

    def retrained(self, net):
        """Smaller, or larger by less than 5%, by less than the 10% of headroom, or by more."""
        return net._replace(units=int(net.units * self.draw.choice([0.7, 1.03, 1.08, 1.5])))

    def edit(self, path):
        kind = self.draw.choice(["change", "bump", "bump", "rename", "move", "delete", "add"])
        net, target = self.new[path], path
        if kind == "add":
            self.new[self.fresh_path()] = self.fresh_net()
            return
        if kind == "delete" and len(self.new) > 1:
            del self.new[path], self.ancestors[path]
            return
        if kind == "bump":
            target = path.replace("_v1", "_v2")
        elif kind == "rename":
            target = path.replace("_v1", "_final")
        elif kind == "move":
            target = f"{self.draw.choice([*FOLDERS, 'firmware'])}/{os.path.basename(path)}"
        is_retrained = kind in ("change", "bump") or (kind == "move" and self.draw.random() < 0.5)
        del self.new[path]
        self.new[target] = self.retrained(net) if is_retrained else net
        self.ancestors[target] = self.ancestors.pop(path)

    @property
    def grown(self):
        """The models whose FLOPs are more than 5% above their ancestor's."""
        pairs = ((new, self.new[new], self.old[old]) for new, old in self.ancestors.items())
        return {path for path, new, old in pairs if 20 * new.units > 21 * old.units}

    def write_budget(self):
        folders = sorted({os.path.dirname(path) for path in self.old})
        if self.form.startswith("init"):
            run("init", *(folders if self.form == "init folders" else []))
            text = Path("tflops.toml").read_text().replace("\n\n[[", f"\n\n{COMMENT}\n\n[[", 1)
            Path("tflops.toml").write_text(text)
            return
        header = "[[budget]]" if self.form == "globs" else "[[tool.tflops.budget]]"
        paths = [f"{each}/*.tflite" for each in folders] if self.form == "globs" else self.old
        lines = [COMMENT, "[project]" if self.form == "pyproject" else "", ""]
        for path in paths:
            units = [
                n.units for p, n in self.old.items() if path in (p, f"{Path(p).parent}/*.tflite")
            ]
            lines += [header, f"path = '{path}'", f"max_flops = '{9 * max(units)}'", ""]
        Path(self.config).write_text("\n".join(lines))

    @property
    def config(self):
        return "pyproject.toml" if self.form == "pyproject" else "tflops.toml"

    def make(self):
        write_models(self.old)
        self.write_budget()
        commit_all()
        git("switch", "-qc", "feature")
        for path in self.old:
            os.remove(path)
        write_models(self.new)
        if self.draw.random() < 0.6:
            commit_all()

    def check(self):
        return run("check", *self.flags, "-f", "json").json


def write_models(models):
    for path, net in models.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(model_of(net))


def flops_limits(*flags):
    """The tightest limit on each model's FLOPs."""
    found = {}
    for model in run("check", *flags, "-f", "json").json["models"]:
        for each in model["limits"]:
            if each["name"] == "max_flops":
                found[model["model"]] = min(each["limit"], found.get(model["model"], 10**9))
    return found


def faults_in(case):
    config = Path(case.config)
    first = case.check()
    if first["passed"] and case.grown and not is_ambiguous(case):
        yield "growth passed before any update"
    if case.draw.random() < 0.5:
        yield from faults_of_housekeeping(case)
    result = case.check()
    if not result["passed"]:
        if not result["cure"]:
            yield "no cure"
            return
        named = shlex.split(result["cure"])[2:]
        if run("update", *named).returncode or not case.check()["passed"]:
            yield f"the cure failed: {result['cure']}"
        if not case.grown <= set(named) and not is_ambiguous(case):
            yield "growth passed, and was not named"
    if COMMENT not in config.read_text():
        yield "a comment was lost"
    commit_all()
    git("branch", "-f", "main")
    edited = re.sub(r"(max.flops = ['\"])", r"\g<1>9", config.read_text(), count=1)
    config.write_text(edited)
    if {each["change"] for each in case.check()["budget_changes"]} != {"raised"}:
        yield "a raised limit was not listed"


def faults_of_housekeeping(case):
    config = Path(case.config)
    run("update")
    after = config.read_bytes()
    if "up to date" not in run("update").stdout or config.read_bytes() != after:
        yield "a second update had work to do"
    if case.check()["passed"] and case.grown and not is_ambiguous(case):
        yield "growth passed after housekeeping"
    limits = flops_limits()
    if set(limits) != set(case.new):
        yield "a model has no budget"
    for new, old in case.ancestors.items():
        is_elsewhere = case.form == "globs" and os.path.dirname(new) != os.path.dirname(old)
        if limits.get(new, 0) > case.limits[old] and not is_elsewhere:
            yield f"a limit was loosened, for {new}"


def is_ambiguous(case):
    """Under a shared budget, the total of the added models is compared with that of the removed.

    A model that is retrained and moves to another shared budget is new there.
    """
    added, removed = case.new.keys() - case.old.keys(), case.old.keys() - case.new.keys()
    has_moved = any(Path(new).parent != Path(old).parent for new, old in case.ancestors.items())
    return case.form == "globs" and (len(added) > 1 or len(removed) > 1 or has_moved)


def trial(seed):
    case = PullRequest(seed)
    with TemporaryDirectory() as folder, chdir(folder):
        write_models(case.old)
        case.write_budget()
        case.limits = flops_limits()
        os.remove(case.config)
        case.make()
        faults = [f"{case.form}: {each}" for each in faults_in(case)]
    return [case.form, "grown" if case.grown else "not grown"], faults
