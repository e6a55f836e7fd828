"""One line of a scan. The fields are its columns, so new ones go last."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tflops.errors import TflopsError, no_such
from tflops.results.certainty import Certainty
from tflops.results.figures import FIGURES, Certainties, Reading, limited_on
from tflops.results.records import field_names, plain
from tflops.settings import Settings


@dataclass(frozen=True, slots=True)
class ScanRow:
    """One signature of one model. With an `error`, it has no figures."""

    model: str
    signature: str | None = None
    flops: int | None = None
    macs: int | None = None
    other_ops: int | None = None
    params: int | None = None
    weight_bytes: int | None = None
    file_bytes: int | None = None
    peak_activation_bytes: int | None = None
    arena_head_bytes: int | None = None
    state_bytes: int | None = None
    complete: bool = False
    reason: str | None = None  # why it is incomplete
    error: str | None = None
    certainty: Certainties | None = None
    settings: Mapping[str, Any] | None = field(default=None, hash=False)  # the flags, as given
    note: str | None = None  # on a flag that does not apply to it
    arena_bytes: int | None = None  # the whole of it, for a target
    moved_bytes: int | None = None
    inputs: str | None = None  # their shapes, such as "1x224x224x3 1x10"
    precision: str | None = None  # the type that most of the parameters are stored in
    prepared_bytes: int | None = None
    nonzero_macs: int | None = None
    flops_per_second: int | None = None

    def figure(self, name: str) -> Reading:
        """A figure with its certainty."""
        certainty = self.certainty[name] if self.certainty else Certainty.UNKNOWN
        return Reading(getattr(self, name), certainty)

    def to_dict(self) -> dict[str, Any]:
        """One line of `tflops scan --format jsonl`."""
        return dict(plain(self))


COLUMNS = field_names(ScanRow)
NAMING = ("model", "signature")  # every choice of columns starts with these
_NEEDED_FLAGS = {"arena_bytes": "target", "nonzero_macs": "zeros", "flops_per_second": "rate"}
_SHORT_NAMES = {"name": "model", "input": "inputs", "mflops": "flops", "mmacs": "macs"}


def column_named(given: str, target: str | None) -> str:
    """The column for a key, a heading, or the name of a limit."""
    short = {_key(figure.column): figure.name for figure in FIGURES.values() if figure.column}
    short |= {key.removeprefix("max_"): figure.name for key, figure in limited_on(target).items()}
    short |= _SHORT_NAMES
    if (column := short.get(_key(given), _key(given))) not in COLUMNS:
        raise no_such("column", given, (*COLUMNS, *short))
    return column


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def columns_named(given: object, settings: Settings) -> tuple[str, ...]:
    """The chosen columns after `model` and `signature`, from a list or a text with commas."""
    texts: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise TflopsError("columns are given by their names, such as 'flops,precision'")
    names = [name for text in texts for name in re.split("[,;]", text) if name.strip()]
    if not names:
        raise TflopsError("name a column, such as flops")
    columns = [column_named(name, settings.target) for name in names]
    for column, flag in _NEEDED_FLAGS.items():
        if column in columns and not getattr(settings, flag):
            raise TflopsError(f"the column {column} needs --{flag}")
    if "certainty" in columns and FIGURES.keys().isdisjoint(columns):
        raise TflopsError("the column certainty is that of the chosen figures, so name one")
    return tuple(dict.fromkeys([*NAMING, *columns]))
