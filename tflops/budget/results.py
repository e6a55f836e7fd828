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
    """One part of a figure in bytes, such as the weights in a file's size."""

    name: str
    old: int | None  # in the baseline, if there is one that has its parts
    new: int


@dataclass(frozen=True, slots=True)
class BudgetChange:
    """One change in the budget file since the git baseline."""

    path: str  # of the models that it concerns
    key: str | None
    change: str
    old: str | None = None  # as the file has it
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
    """The result of comparing one figure with one limit."""

    name: str  # as in `max_flops`
    label: str
    unit: str
    verdict: Verdict
    value: int | None = None  # None unless it is exact, like the headroom and the baseline
    limit: int | None = None
    headroom: int | None = None  # negative when over
    exact: bool = False  # of the value and of any baseline
    reason: str | None = None  # why it is undecided, or is over with no figure
    baseline: int | None = None
    figure: str = ""  # its name in the totals
    certainty: Certainty = Certainty.UNKNOWN  # of the value alone
    costliest: tuple[Row, ...] = ()  # the operators with the most of this figure, if it is over
    changed: tuple[OpChange, ...] = ()  # the largest changes in it, if it has grown too much
    at_least: int | None = None
    at_most: int | None = None  # with `at_least`, if the figure is a range
    advice: str | None = None
    written: str | None = None  # the limit as the user wrote it, such as `1MiB` or `5%`
    tensors: tuple[LiveTensor, ...] = ()  # those at the peak, if they are why it is over
    parts: tuple[Share, ...] = ()  # of a size in bytes, if it is over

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
        text, counted = f"{self.label} {self.verdict}", self.reading.counted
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
    """The result of checking one signature of one model against one budget."""

    model: str
    verdict: Verdict
    error: str | None = None
    signature: str | None = None
    convention: Convention | None = None
    inputs: tuple[Input, ...] = ()
    complete: bool | None = None
    baseline: str | None = None  # its path
    limits: tuple[LimitCheck, ...] = ()
    costliest: tuple[Row, ...] = ()  # of the first limit that is over, if one is
    notes: tuple[Note, ...] = ()
    changed: tuple[OpChange, ...] = ()  # the largest changes, if it has grown too much
    change: ModelChange | None = None  # what became of it since the baseline
    accept: str | None = None  # what approves its growth, if that needs approval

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
    """The result of a check. It is true only if every model passes, so it can be asserted."""

    models: tuple[ModelCheck, ...]
    config: str | None  # the budget file, if one applied
    notes: tuple[Note, ...] = ()  # on the check as a whole
    removed: tuple[ModelChange, ...] = ()  # the models and signatures that only the baseline has
    saved: str | None = None  # with `save_baseline`: its path, or "" if nothing was saved
    budget_changes: tuple[BudgetChange, ...] = ()  # since the git baseline
    cure: str | None = None  # a `tflops update` command, or else flags, with which it would pass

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
