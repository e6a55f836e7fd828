"""What a budget check finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from tflops.base.cost import Convention
from tflops.compare.changes import OpChange
from tflops.compare.models import ModelChange, title_of
from tflops.results.certainty import Certainty, Reading
from tflops.results.figures import Unit
from tflops.results.notes import Note
from tflops.results.records import SCHEMA, Displayed, picked, plain
from tflops.results.report import Input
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


_MOST_IN_A_REPR = 5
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

    @property
    def reading(self) -> Reading:
        return Reading(self.value, self.at_least)

    @property
    def is_on_growth(self) -> bool:
        return self.name == "max_increase"

    def amount(self, count: int | None) -> str:
        """Write a count in this limit's unit."""
        return "unknown" if count is None else Unit(self.unit).spell(count)

    def __str__(self) -> str:
        text, counted = f"{self.label} {self.verdict}", self.reading.counted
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

    def __str__(self) -> str:
        failures = [str(limit) for limit in self.limits if limit.verdict is not Verdict.PASS]
        return f"{self.title}: {self.error or '; '.join(failures) or 'within budget'}"


@dataclass(frozen=True, slots=True)
class CheckResult(Displayed):
    """The result of a check. It is true only if every model passes, so it can be asserted."""

    models: tuple[ModelCheck, ...]
    config: str | None  # the budget file, if one applied
    notes: tuple[Note, ...] = ()  # on the check as a whole
    removed: tuple[ModelChange, ...] = ()  # the models and signatures that only the baseline has
    saved: str | None = None  # with `save_baseline`: its path, or "" if nothing was saved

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
