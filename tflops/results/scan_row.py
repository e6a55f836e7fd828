"""One line of a scan, and the names of its columns."""

# mypy: disable-error-code="assignment"

import re
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field, fields
from typing import Any, NamedTuple

from tflops.base.errors import TflopsError, no_such
from tflops.results.figures import (
    FIGURES,
    FIGURES_WITH_CERTAINTY,
    NO_TOTALS,
    Certainties,
    HasTotals,
    Totals,
)
from tflops.results.records import SCHEMA, picked
from tflops.results.settings import Settings

NAME_COLUMNS = ("model", "signature")  # every choice of columns starts with these
_SHORT_NAMES = {
    "name": "model",
    "input": "inputs",
    "output": "outputs",
    "mflops": "flops",
    "mmacs": "macs",
}


class Miss(NamedTuple):
    """Why a model does not fit a scan's limits."""

    kind: str  # such as "over on FLOPs"
    # Each failed limit with the fraction by which the model exceeds it, such as ("FLOPs", 0.25).
    excess_by_limit: tuple[tuple[str, float], ...] = ()

    @property
    def excess(self) -> float:
        """The largest of those fractions. It is infinite if a failure has no figure."""
        return max((excess for _, excess in self.excess_by_limit), default=float("inf"))


class _RowFigures(HasTotals):
    """What a row has besides its columns."""

    miss: Miss | None

    @property
    def certainty(self) -> Certainties | None:
        return None if getattr(self, "error", None) else Certainties.of(self)


def _from_totals() -> Any:
    """Declare a column that is read from the row's totals."""
    return field(init=False, repr=False)


@dataclass(frozen=True)
class ScanRow(_RowFigures):
    """One signature of one model. With an `error`, it has no figures.

    The fields are the columns of the CSV, in order, which is also what pandas makes of a list of
    rows. Scripts may rely on a column's position, so a new one goes at the end.

    Attributes:
        model: The model's path, with the member's name if it is inside another file.
        signature: The signature's key.
        complete: Whether the MACs are exact.
        reason: Why it is incomplete, or why it does not pass the limits.
        error: Why it could not be counted.
        certainty: Each figure's certainty, by its name: `exact`, `at_least` or `unknown`. In CSV it
            is `exact`, or names the figures that are not.
        settings: The counting options that differ from the defaults. It is null in the oldest saved
            scans.
        note: A remark on an option, such as why the target does not run the model.
        inputs: The shapes of its inputs, such as `1x224x224x3 1x10`.
        precision: How its layers compute.
        flops_at_least: The lower bound of its FLOPs, if they are not exact.
        at_least: The lower bound of each figure that is not exact, by its name.
        weight_type: The type in which most of its parameters are stored.
        sha256: The digest of its bytes. Only `--columns` and `--save-baseline` ask for it.
        schema: The version of this format.
        min_version: The oldest TensorFlow Lite that has all of its operators.
        flex_ops: Its operators that need the Select TF ops library.
        custom_ops: Its operators that need a kernel or a delegate from the app.
        partitions: The number of XNNPACK partitions in the signature's own subgraph.
        outputs: The shapes of its outputs.
        runs: With `--target`, whether the target runs it, if that is known.
        verdict: With limits, `pass`, `over`, `undecided` or `error`.
    """

    model: str
    signature: str | None = None
    totals: InitVar[Totals] = NO_TOTALS
    flops: int | None = _from_totals()
    macs: int | None = _from_totals()
    other_ops: int | None = _from_totals()
    params: int | None = _from_totals()
    weight_bytes: int | None = _from_totals()
    file_bytes: int | None = _from_totals()
    peak_activation_bytes: int | None = _from_totals()
    arena_head_bytes: int | None = _from_totals()
    state_bytes: int | None = _from_totals()
    complete: bool = _from_totals()
    reason: str | None = None
    error: str | None = None
    certainty: Certainties | None = _from_totals()  # noqa: RUF009
    settings: Mapping[str, Any] | None = field(default=None, hash=False)
    note: str | None = None
    arena_bytes: int | None = _from_totals()
    moved_bytes: int | None = _from_totals()
    inputs: str | None = None
    precision: str | None = None
    prepared_bytes: int | None = _from_totals()
    nonzero_macs: int | None = _from_totals()
    flops_per_second: int | None = _from_totals()
    flops_at_least: int | None = _from_totals()
    at_least: Mapping[str, int] = _from_totals()
    weight_type: str | None = None
    sha256: str | None = None
    schema: int = field(default=SCHEMA, init=False, repr=False)
    min_version: str | None = None
    flex_ops: tuple[str, ...] | None = None
    custom_ops: tuple[str, ...] | None = None
    bias_ops: int | None = _from_totals()
    converter_ops: int | None = _from_totals()
    ram_low_bytes: int | None = _from_totals()
    ram_high_bytes: int | None = _from_totals()
    partitions: int | None = None
    estimated_low_bytes: int | None = _from_totals()
    estimated_high_bytes: int | None = _from_totals()
    outputs: str | None = None
    runs: bool | None = None
    verdict: str | None = None
    miss: InitVar[Miss | None] = None

    def __post_init__(self, totals: Totals, miss: Miss | None) -> None:
        vars(self).update(totals=totals, miss=miss)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        from pydantic_core.core_schema import is_instance_schema

        return is_instance_schema(cls)  # `saved/scans.py` has checked its values

    def to_dict(self, columns: Sequence[str] = ()) -> dict[str, Any]:
        """Return one line of `tflops scan --format jsonl`."""
        columns = columns or COLUMNS
        record = picked(self, columns)
        if stated := record.get("certainty"):
            record["certainty"] = {name: stated[name] for name in stated if name in columns}
        return record


COLUMNS = tuple(each.name for each in fields(ScanRow))


def column_named(given: str, target: str | None) -> str:
    """Return the column that a name means. It can be a key, a heading or a limit's name."""
    short = {_key(figure.column): figure.name for figure in FIGURES.values() if figure.column}
    short |= _SHORT_NAMES | {"memory": "ram_high_bytes", "arena": "arena_head_bytes"}
    if target:
        short |= {"memory": "arena_bytes", "arena": "arena_bytes"}
    if (column := short.get(_key(given), _key(given))) not in COLUMNS:
        raise no_such("column", given, (*COLUMNS, *short))
    return column


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def columns_named(given: object, settings: Settings) -> tuple[str, ...]:
    """Read `--columns`, a list or a text with commas. `model` and `signature` always come first."""
    texts: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise TflopsError("columns are given by their names, such as 'flops,precision'")
    names = [name for text in texts for name in re.split("[,;]", text) if name.strip()]
    if not names:
        raise TflopsError("name a column, such as flops")
    columns = [column_named(name, settings.target) for name in names]
    for figure in filter(None, map(FIGURES.get, columns)):
        if not figure.applies_with(settings):
            raise TflopsError(f"the column {figure.name} needs --{figure.needs}")
    for column in {"certainty", "at_least"}.intersection(columns):
        if set(FIGURES_WITH_CERTAINTY).isdisjoint(columns):
            raise TflopsError(
                f"the column {column} is that of the chosen figures, so name one that is no range"
            )
    return tuple(dict.fromkeys([*NAME_COLUMNS, *columns]))
