"""The sections of a `.litertlm` bundle."""

from collections import Counter
from typing import NamedTuple

from tflops.errors import TflopsError
from tflops.reading.flatbuffer import Flatbuffer, Table

_HEADER_START = 32
_MODEL, _WEIGHTS = 3, 7
_STRING_VALUE = 9


class Section(NamedTuple):
    name: str
    start: int
    end: int
    weights: tuple[int, int] | None  # the start and end of its separate weights


def model_sections(data: memoryview) -> list[Section]:
    """Each model with its weights. The caller checks that a section lies within `data`."""
    file = Flatbuffer(data)
    if (major := file.scalar("I", 8)) != 1:
        raise TflopsError(f"this .litertlm has format version {major}; tflops reads version 1")
    header_end = file.scalar("Q", 24)
    file.require(0, header_end)
    metadata = Flatbuffer(data[_HEADER_START:header_end]).root().table(1)

    models, weights = [], {}
    for table in metadata.tables(0) if metadata else []:
        span = table.scalar(1, "Q"), table.scalar(2, "Q")
        if table.scalar(3, "B") == _MODEL:
            models.append((_model_type(table), span))
        elif table.scalar(3, "B") == _WEIGHTS:
            weights[_model_type(table)] = span

    seen: Counter[str] = Counter()
    sections = []
    for name, (start, end) in models:
        seen[name] += 1
        unique = name if seen[name] == 1 else f"{name}#{seen[name]}"
        sections.append(Section(unique, start, end, weights.get(name)))
    return sections


def _model_type(section: Table) -> str:
    for pair in section.tables(0):
        is_type = pair.text(0).lower() == "model_type" and pair.scalar(1, "B") == _STRING_VALUE
        if is_type and (value := pair.table(2)):
            return value.text(0).lower()
    return "tf_lite_prefill_decode"
