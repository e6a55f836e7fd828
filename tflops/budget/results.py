"""What a budget check finds."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from tflops.base.cost import Convention
from tflops.base.units import format_binary_bytes
from tflops.compare.changes import OpChange
from tflops.compare.models import ModelChange, title_of
from tflops.results.certainty import Certainty, Reading
from tflops.results.figures import Unit
from tflops.results.notes import Note
from tflops.results.records import SCHEMA, Displayed, picked, plain
from tflops.results.report import Input, LiveTensor
from tflops.results.row import Row


class Verdict(StrEnum):
    """The outcome of a check. The members go from best to worst."""

    PASS = auto()
    UNDECIDED = auto()
    OVER = auto()
    ERROR = auto()

    @property
    def severity(self) -> int:
        return list(Verdict).index(self)


OUT_OF_DATE = "path"  # the name of a check that fails because the budget file is out of date
_MOST_IN_A_REPR = 5
_BINARY_UNIT = re.compile(r"([kmgtp])i", re.I)
EXIT_CODES = {Verdict.PASS: 0, Verdict.OVER: 1, Verdict.ERROR: 2, Verdict.UNDECIDED: 3}


def unanimous(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict that all cases of a figure share, or UNDECIDED if they differ."""
    distinct = set(verdicts)
    return distinct.pop() if len(distinct) == 1 else Verdict.UNDECIDED


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst verdict. Having none at all is an error."""
    return max(verdicts, key=lambda each: each.severity, default=Verdict.ERROR)


def verdict_of(checks: Iterable["LimitCheck"]) -> Verdict:
    """Return the verdict on a model with these checks. With none, it passes."""
    return worst([Verdict.PASS, *(check.verdict for check in checks)])


@dataclass(frozen=True, slots=True)
class Share:
    """One part of a figure in bytes, such as the weights in a file's size.

    Attributes:
        name: The part's name.
        old: Its bytes in the baseline, if that has the parts.
        new: Its bytes now.
    """

    name: str
    old: int | None
    new: int


@dataclass(frozen=True, slots=True)
class BudgetChange:
    """One change in the budget file since the git baseline.

    Attributes:
        path: The path of the models that it concerns.
        key: The budget file's key, such as `max-size`.
        change: `raised`, `lowered`, `changed`, `added`, `dropped`, `excluded`, `removed`,
            `renamed`, or `unreadable` if the old file could not be read.
        old: The old value, as the file had it.
        new: The new value.
    """

    path: str
    key: str | None
    change: str
    old: str | None = None
    new: str | None = None

    def __str__(self) -> str:
        return f"{self.path}: " + _BUDGET_CHANGES[self.change].format_map(plain(self))


_BUDGET_CHANGES = {
    "raised": "{key} was raised from {old} to {new}",
    "lowered": "{key} was lowered from {old} to {new}",
    "changed": "{key} was changed from {old} to {new}",
    "added": "{key} {new} was added",
    "dropped": "{key} {old} was dropped",
    "excluded": "it is newly excluded",
    "removed": "it was removed, together with its budget",
    "renamed": "it has taken over the budget of {old}",
    "unreadable": "its old version cannot be read, so its changes are not listed ({old})",
}


@dataclass(frozen=True, slots=True)
class LimitCheck:
    """The result of comparing one figure with one limit.

    Attributes:
        name: The limit's keyword, such as `max_flops`. It is `path` if the budget file is out of
            date.
        label: What is limited, in words.
        unit: The unit of the figure and the limit.
        verdict: `pass`, `over`, `undecided` or `error`.
        value: The model's figure, if it is exact.
        limit: The most that is allowed.
        headroom: The limit minus the value. It is negative if the model is over.
        exact: Whether the value, and any baseline, are exact.
        reason: Why it is undecided, or why it is over without a figure.
        baseline: The figure in the baseline.
        figure: The figure's name in the totals.
        certainty: The certainty of the value.
        costliest: If it is over, the operators that have most of this figure.
        changed: If it has grown too much, the operators in which this figure changed most.
        at_least: The lower bound of a figure that is not exact, or the low end of a range.
        at_most: The high end of a range.
        advice: What would let it be decided.
        written: The limit as it was given, such as `1MiB` or `5%`.
        tensors: If an arena or a peak is over, the tensors that are alive at the peak.
        parts: If a size in bytes is over, its parts.
    """

    name: str
    label: str
    unit: str
    verdict: Verdict
    value: int | None = None
    limit: int | None = None
    headroom: int | None = None
    exact: bool = False
    reason: str | None = None
    baseline: int | None = None
    figure: str = ""
    certainty: Certainty = Certainty.UNKNOWN
    costliest: tuple[Row, ...] = ()
    changed: tuple[OpChange, ...] = ()
    at_least: int | None = None
    at_most: int | None = None
    advice: str | None = None
    written: str | None = None
    tensors: tuple[LiveTensor, ...] = ()
    parts: tuple[Share, ...] = ()

    @property
    def reading(self) -> Reading:
        return Reading(self.value, self.at_least)

    @property
    def is_on_growth(self) -> bool:
        return self.name == "max_increase"

    def amount(self, count: int | None) -> str:
        """Write a count in this limit's unit, which is KiB or MiB if the user wrote it so."""
        if count is None:
            return "unknown"
        if self.unit == Unit.BYTES and _BINARY_UNIT.search(self.written or ""):
            return format_binary_bytes(count)
        return Unit(self.unit).spell(count)

    @property
    def limit_text(self) -> str:
        """The limit as the user wrote it. For growth, it is what that comes to."""
        return self.written if self.written and not self.is_on_growth else self.amount(self.limit)

    def __str__(self) -> str:
        text = f"{self.label} {self.verdict}"
        counted = self.reading.counted
        if self.name == OUT_OF_DATE:
            return "; ".join(filter(None, [self.reason, self.advice]))
        if self.reason:
            text += f": {self.reason}"
        elif self.verdict is Verdict.OVER and self.limit is not None:
            by = "by at least" if self.value is None else "by"
            text += f" {by} {self.amount(counted - self.limit)} ({counted:,} > {self.limit:,})"
        return f"{text}; {self.advice}" if self.advice else text


@dataclass(frozen=True, slots=True)
class ModelCheck:
    """The result of checking one signature of one model against one budget.

    Attributes:
        model: The model's path. For a limit on a total, it is the budget's path.
        verdict: `pass`, `over`, `undecided` or `error`.
        error: Why it could not be checked.
        signature: The signature's key.
        convention: What the FLOPs include.
        inputs: Its inputs, at the size that they were counted at.
        complete: Whether the MACs are exact.
        baseline: The baseline's path.
        limits: The result for each limit.
        costliest: The `costliest` of the first limit that is over.
        notes: What the count assumes or lacks, and what would make the model fit.
        changed: The operators that changed most, if it has grown too much.
        change: What became of it since the baseline.
        accept: The start of its SHA-256, if its growth needs or has an approval.
    """

    model: str
    verdict: Verdict
    error: str | None = None
    signature: str | None = None
    convention: Convention | None = None
    inputs: tuple[Input, ...] = ()
    complete: bool | None = None
    baseline: str | None = None
    limits: tuple[LimitCheck, ...] = ()
    costliest: tuple[Row, ...] = ()
    notes: tuple[Note, ...] = ()
    changed: tuple[OpChange, ...] = ()
    change: ModelChange | None = None
    accept: str | None = None

    @classmethod
    def of(cls, model: str, limit: LimitCheck) -> "ModelCheck":
        """Make the result for something that is not a single signature, such as a bundle."""
        return cls(model, limit.verdict, limits=(limit,))

    @classmethod
    def undecided(cls, model: str, name: str, why: str) -> "ModelCheck":
        return cls.of(model, LimitCheck(name, "budget", "", Verdict.UNDECIDED, reason=why))

    @property
    def title(self) -> str:
        return title_of(self.model, self.signature)

    @property
    def failures(self) -> list[LimitCheck]:
        return [limit for limit in self.limits if limit.verdict is not Verdict.PASS]

    @property
    def is_out_of_date(self) -> bool:
        """Whether the budget file does not have this model as it is now."""
        return any(limit.name == OUT_OF_DATE for limit in self.limits)

    def __str__(self) -> str:
        failures = list(map(str, self.failures))
        return f"{self.title}: {self.error or '; '.join(failures) or 'within budget'}"


@dataclass(frozen=True, slots=True)
class CheckResult(Displayed):
    """The result of a check. It is true only if every model passes, so it can be asserted.

    Attributes:
        schema: The version of this format.
        verdict: The worst of the models' verdicts.
        passed: Whether every model passes.
        exit_code: What `tflops check` exits with.
        models: A result for each signature of each model, under each budget that covers it.
        config: The budget file, if one applied.
        notes: The notes on the check as a whole.
        removed: The models and signatures that only the baseline has.
        saved: With `--save-baseline`, the file's path, or an empty text if nothing was saved.
        budget_changes: What was changed in the budget file since the git baseline.
        cure: The `tflops update` command, or else the `--accept` flags, that would make the check
            pass.
    """

    models: tuple[ModelCheck, ...]
    config: str | None
    notes: tuple[Note, ...] = ()
    removed: tuple[ModelChange, ...] = ()
    saved: str | None = None
    budget_changes: tuple[BudgetChange, ...] = ()
    cure: str | None = None

    @property
    def verdict(self) -> Verdict:
        return worst(model.verdict for model in self.models)

    @property
    def passed(self) -> bool:
        return self.verdict is Verdict.PASS

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        failures = [str(model) for model in self.models if model.verdict is not Verdict.PASS]
        if len(failures) > _MOST_IN_A_REPR:
            failures[_MOST_IN_A_REPR:] = [f"and {len(failures) - _MOST_IN_A_REPR:,} more"]
        return f"<{' | '.join(failures) or 'within budget'}>"

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops check --format json` prints."""
        return {"schema": SCHEMA, **picked(self, ("verdict", "passed", "exit_code")), **plain(self)}
