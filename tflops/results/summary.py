"""A count without its rows, which is all that a budget needs and all that some baselines have."""

from dataclasses import dataclass
from typing import ClassVar

from tflops.cost import Convention
from tflops.results.figures import Certainties, Totals
from tflops.results.report import EntryPoint, Figures, Input, Memory, Micro, Note, Report
from tflops.settings import Settings


@dataclass(frozen=True, slots=True)
class Summary(Figures):
    """The figures of one signature. Any of the totals is None if it was not saved."""

    model: str
    signature: str | None
    convention: Convention
    inputs: tuple[Input, ...]
    totals: Totals
    certainty: Certainties
    settings: Settings
    micro: Micro
    memory: Memory
    signatures: tuple[EntryPoint, ...] = ()
    notes: tuple[Note, ...] = ()

    # A side of a diff can be a summary, and programs look for its rows.
    ops: ClassVar[tuple[()]] = ()
    blocks: ClassVar[tuple[()]] = ()
    hints: ClassVar[tuple[()]] = ()


Counted = Report | Summary
