"""A model in the form in which it is counted: as stored, or rewritten for other sizes or types."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tflops.base.graph import Model
from tflops.count.masks import Mask
from tflops.count.walk.walker import Walker
from tflops.ops import RuleTable
from tflops.results.notes import Note
from tflops.results.report import Range
from tflops.results.settings import Settings


@dataclass(frozen=True, eq=False)
class Variant:
    """A model's graph, how to count it, and how it differs from the file."""

    model: Model
    rules: RuleTable
    settings: Settings
    masks: Callable[[], Mapping[Hashable, Mask]]  # returns the stored model's attention masks
    notes: tuple[Note, ...] = ()  # they tell the user how the model was rewritten
    is_exportable: bool = True  # a converter could write it, so a microcontroller could load it
    is_rescaled: bool = False
    has_resized_constants: bool = False  # so the file's size no longer applies
    file_size: Range | None = None  # an estimate, with --quantize, at the stored sizes

    @cached_property
    def walker(self) -> Walker:
        return Walker(self.model, self.rules, self.settings)

    def with_runtime_sizes(self, model: Model, note: Note) -> "Variant":
        """Return a variant for a language model with the sizes that its runtime sets."""
        return replace(self, model=model, notes=(*self.notes, note), is_exportable=False)
