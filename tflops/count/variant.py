"""A model in the form in which it is counted: as stored, or written again at other sizes."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from tflops.base.graph import Model
from tflops.count.masks import Mask
from tflops.count.walk.walker import Walker
from tflops.ops import RuleTable
from tflops.results.notes import Note
from tflops.results.settings import Settings


@dataclass(frozen=True, eq=False)
class Variant:
    model: Model
    rules: RuleTable
    settings: Settings
    masks: Callable[[], Mapping[Hashable, Mask]]  # of the stored model
    notes: tuple[Note, ...] = ()
    is_exportable: bool = True  # a converter could write it, so a microcontroller could load it
    is_rescaled: bool = False
    has_grown: bool = False  # it has constants of another size than the file's

    @cached_property
    def walker(self) -> Walker:
        return Walker(self.model, self.rules, self.settings)

    def in_the_runtime(self, model: Model, note: Note) -> "Variant":
        """This variant with the sizes that a runtime sets as it loads a language model."""
        return replace(self, model=model, notes=(*self.notes, note), is_exportable=False)
