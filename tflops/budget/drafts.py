"""Work out limits that lie a little above what a model costs today, for `init` and `update`."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tflops.base.errors import TflopsError, Unavailable, faults_as_errors
from tflops.base.text import printable
from tflops.base.units import rounded_up, scale_of
from tflops.budget.absolute import measure_for_limit
from tflops.budget.keywords import flag
from tflops.budget.limits import LIMITS, limit_for
from tflops.budget.paths import path_as_written
from tflops.compare.sides import ModelSide
from tflops.results.certainty import Reading
from tflops.results.figures import ESTIMATED_SIZE, Unit
from tflops.results.report import Report
from tflops.results.settings import Settings
from tflops.sources.members import Member

DRAFTED_KEYS = ("max_flops", "max_size", "max_memory")
TODAY = "today "  # starts the comment after a limit
FOR_NEW_MODELS = "# For a model that is added to this folder, until it has a budget of its own."


class Draft(NamedTuple):
    """A budget that is about to be written."""

    path: str  # from the budget file's folder
    figures: dict[str, Reading]  # today's, by the key of each limit
    target: str | None = None
    operators: tuple[str, ...] = ()
    precisions: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    @property
    def has_a_limit(self) -> bool:
        return any(each.is_exact for each in self.figures.values())

    @property
    def why_no_limit(self) -> str:
        return str(self.figures["max_size"].reason)


def draft_for(member: Member, path: str, settings: Settings) -> Draft:
    """Draft a model's budget. A damaged model gets one with no limit.

    Raises `Unavailable` if the model's bytes are not here, as with a Git LFS pointer.
    """
    if isinstance(member.content, Unavailable):
        raise member.content
    try:
        with faults_as_errors():
            figures, reports = figures_today(member, settings, DRAFTED_KEYS)
    except TflopsError as error:
        return Draft(path, dict.fromkeys(DRAFTED_KEYS, Reading(reason=str(error))))
    if not (settings.target and figures["max_memory"].is_exact):
        return Draft(path, figures)
    return Draft(path, figures, settings.target, reports[0].operators or (), precisions_of(reports))


def figures_today(
    member: Member, settings: Settings, keys: Collection[str]
) -> tuple[dict[str, Reading], list[Report]]:
    """Return the figure that each of these limits must allow, and each signature's report."""
    wanted = {name for key in keys for name in limit_for(key, settings.target).figures}
    model = ModelSide(member.name, member.read(zeros=settings.zeros), {*wanted, *ESTIMATED_SIZE})
    reports = [model.report(each, settings) for each in model.selected_signatures(settings)]
    figures = {
        key: largest([_figure(key, model, each, settings) for each in reports]) for key in keys
    }
    if member.bundle and "max_size" in figures:  # that limit is on the whole bundle as well
        figures["max_size"] = largest([figures["max_size"], Reading(member.bundle.size)])
    return figures, reports


def precisions_of(reports: Sequence[Report]) -> tuple[str, ...]:
    """Return the precisions of a model's signatures, or none if one of them is not known."""
    names = [report.precision for report in reports]
    return () if None in names else tuple(dict.fromkeys(map(str, names)))


def _figure(key: str, model: ModelSide, report: Report, settings: Settings) -> Reading:
    micro = report.micro
    if key == "max_size" and report.lacks_weights:
        return Reading(reason="the file lacks some of its weights; use the one that ships")
    if key in ("max_memory", "max_arena") and micro.target and not (micro.runs or micro.builds):
        return Reading(reason=f"on {micro.target}, {micro.why_it_may_not_run}")
    cases = measure_for_limit(model, report, limit_for(key, settings.target), settings)
    found = largest(list(cases.values()) or [Reading(reason="no build runs it")])
    if found.is_exact:
        return found
    return Reading(at_least=found.at_least, reason=" ".join(report.doubts) or found.reason)


def largest(readings: Sequence[Reading]) -> Reading:
    """Return the largest of some figures. It is exact only if they all are."""
    doubts = [each.reason for each in readings if not each.is_exact]
    most = max(each.counted for each in readings)
    return Reading.of(most, is_exact=not doubts, reason=next(iter(doubts), None))


def with_headroom(count: int) -> int:
    """Add a tenth, and round up to two digits, or to three where two would add too much."""
    return rounded_limit((11 * count + 9) // 10)


def rounded_limit(least: int) -> int:
    step = 10 ** max(0, len(str(least // 3)) - 2)
    return rounded_up(least, step)


def limit_text(limit: int, unit: Unit) -> str:
    """Write a rounded limit as a budget file has it, such as `260k` or `43kB`."""
    divisor, prefix = scale_of(limit)
    return f"{limit / divisor:g}{prefix}{'B' if unit is Unit.BYTES else ''}"


def why_no_limit_on(key: str, today: Reading) -> str:
    return f"No {flag(key)}: {printable(str(today.reason))}"


def entry_lines(draft: Draft) -> Iterator[str]:
    """Write a draft as a `[[budget]]` in TOML."""
    yield "[[budget]]"
    yield f"path = {quoted_path(draft.path)}"
    if draft.exclude:
        yield "exclude = ["
        yield from (f"  {quoted_path(each)}," for each in draft.exclude)
        yield "]"
    if draft.target:
        yield f"target = {_quoted(draft.target)}"
    if draft.precisions:
        yield f"precision = {_quoted(','.join(draft.precisions))}"
    if draft.operators:
        yield f"operators = [{', '.join(map(_quoted, draft.operators))}]"
    for key, today in draft.figures.items():
        unit = LIMITS[key].unit
        if today.value is None:
            yield f"# {why_no_limit_on(key, today)}"
        else:
            limit = limit_text(with_headroom(today.value), unit)
            yield f'{flag(key)} = "{limit}"  # {TODAY}{unit.spell(today.value)}'


def quoted_path(path: str) -> str:
    return _quoted(path_as_written(path))


def _quoted(text: str) -> str:
    """Write a TOML string. It is a JSON string in which DEL is escaped too."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
