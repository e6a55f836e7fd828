"""One line of a scan, and the names of its columns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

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
# Scripts may rely on a column's position, so a new column goes at the end.
_RELEASED_ORDER = (
    *NAME_COLUMNS,
    *("flops", "macs", "other_ops", "params", "weight_bytes", "file_bytes"),
    *("peak_activation_bytes", "arena_head_bytes", "state_bytes", "complete", "reason", "error"),
    *("certainty", "settings", "note", "arena_bytes", "moved_bytes", "inputs", "precision"),
    *("prepared_bytes", "nonzero_macs", "flops_per_second", "flops_at_least", "at_least"),
    *("weight_type", "sha256", "schema", "min_version", "flex_ops", "custom_ops"),
    *("bias_ops", "converter_ops", "ram_low_bytes", "ram_high_bytes", "partitions"),
)
COLUMNS = tuple(dict.fromkeys([*_RELEASED_ORDER, *FIGURES]))
_SHORT_NAMES = {"name": "model", "input": "inputs", "mflops": "flops", "mmacs": "macs"}


@dataclass(frozen=True, slots=True)
class ScanRow(HasTotals):
    """One signature of one model. With an `error`, it has no figures."""

    KEYS = COLUMNS
    schema: ClassVar[int] = SCHEMA

    model: str
    signature: str | None = None
    totals: Totals = NO_TOTALS
    reason: str | None = None  # why it is incomplete
    error: str | None = None
    settings: Mapping[str, Any] | None = field(default=None, hash=False)  # None if not recorded
    note: str | None = None  # on a flag that does not apply to it
    inputs: str | None = None  # their shapes, such as "1x224x224x3 1x10"
    precision: str | None = None  # how its layers compute
    weight_type: str | None = None  # the type that most of the parameters are stored in
    sha256: str | None = None  # of its bytes, only on request since that reads them all
    min_version: str | None = None  # this and the next three are as in `Report.litert`
    flex_ops: tuple[str, ...] | None = None
    custom_ops: tuple[str, ...] | None = None
    partitions: int | None = None

    @property
    def certainty(self) -> Certainties | None:
        return None if self.error else Certainties.of(self)

    def to_dict(self, columns: Sequence[str] = COLUMNS) -> dict[str, Any]:
        """Return one line of `tflops scan --format jsonl`."""
        record = picked(self, columns)
        if stated := record.get("certainty"):
            record["certainty"] = {name: stated[name] for name in stated if name in columns}
        return record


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
