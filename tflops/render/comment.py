"""A budget check as a comment on a pull request: the verdict first, and then what matters."""

from collections.abc import Iterator, Sequence

from tflops.budget.results import CheckResult, LimitCheck, ModelCheck, Verdict
from tflops.render import summary
from tflops.render.check import WORDS, culprits, errors, figure_text, growth_columns, tally
from tflops.render.layout import Column, Folded, Line, Part, Style, Table


def parts(result: CheckResult) -> Iterator[Part | Folded]:
    failed = [model for model in result.models if model.verdict is not Verdict.PASS]
    passed = [model for model in result.models if model.verdict is Verdict.PASS]
    yield Line(WORDS[result.verdict].capitalize(), "strong"), Line(tally(result))
    failed.sort(key=lambda model: -list(Verdict).index(model.verdict))
    if counted := [model for model in failed if not model.error]:
        yield _table(counted)
    yield errors(failed)
    for model in counted:
        yield from _explanation(model)
    yield summary.notes(result.notes, Style())
    if passed:
        notes = dict.fromkeys(note for model in passed for note in model.notes)
        yield Folded(
            f"{len(passed):,} within budget", [_table(passed), summary.notes(list(notes), Style())]
        )


def _table(models: Sequence[ModelCheck]) -> Table:
    """One row for each model, with the limit that decides its verdict."""
    limits = list(map(_deciding, models))
    columns = [
        Column("Model", [model.title for model in models], numeric=False),
        Column(
            "Figure",
            [each.label.removesuffix(" against the baseline") for each in limits],
            numeric=False,
        ),
    ]
    if any(each.name == "max_increase" for each in limits):
        columns += growth_columns(limits, new="New")
    else:
        columns.append(Column("Value", list(map(figure_text, limits))))
    return [
        *columns,
        Column("Limit", [each.amount(each.limit) for each in limits]),
        Column("Result", list(map(_result, models, limits)), numeric=False),
    ]


def _deciding(model: ModelCheck) -> LimitCheck:
    def weight(check: LimitCheck) -> tuple[int, bool, float]:
        used = (check.value or 0) / (check.limit or 1)
        return list(Verdict).index(check.verdict), check.name == "max_increase", used

    return max(model.limits, key=weight)


def _result(model: ModelCheck, shown: LimitCheck) -> str:
    others = [
        str(each) for each in model.limits if each is not shown and each.verdict is not Verdict.PASS
    ]
    return "; ".join(
        [f"{shown.verdict}: {shown.reason}" if shown.reason else shown.verdict, *others]
    )


def _explanation(model: ModelCheck) -> Iterator[Part]:
    doubts = [note for note in model.notes if note.code != "open-batch"]
    if model.changed or model.costliest or doubts:
        yield (Line(model.title, "strong"),)
        yield from culprits(model, Style())
        yield summary.notes(doubts, Style())
