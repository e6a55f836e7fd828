"""What an analysis finds. The fields are the keys of the JSON report (docs/reference.md)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from tflops.base.cost import Convention, Kind
from tflops.base.graph import Shape
from tflops.results.certainty import Cause, Certainty
from tflops.results.figures import FIGURES, NO_TOTALS, Certainties, HasTotals, Totals
from tflops.results.groups import GROUPINGS, Block, Group, grouping, rollup, totals_of
from tflops.results.notes import Note
from tflops.results.options import whole_number
from tflops.results.records import SCHEMA, Displayed, ReadOnly, picked
from tflops.results.row import Row
from tflops.results.scan_row import ScanRow
from tflops.results.settings import Settings


@dataclass(frozen=True, slots=True)
class Input:
    """An input or an output of a signature, at the size that it is counted at."""

    name: str
    shape: Shape | None  # -1 for an open size; None if even the rank is open
    dtype: str


@dataclass(frozen=True, slots=True)
class Hint:
    """A constant scale or shift that could fold into the layer before it."""

    layer: int  # a position in `Report.ops`, like `ops`
    ops: tuple[int, ...]
    saved_ops: int
    saved_params: int


@dataclass(frozen=True, slots=True)
class LiveTensor:
    """An activation that is alive at the peak."""

    name: str
    shape: Shape
    dtype: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Memory:
    """Where the peak is, and why a memory figure is unknown."""

    peak_op: int | None = None  # a position in `Report.ops`
    peak_tensors: tuple[LiveTensor, ...] = ()
    peak_reason: str | None = None
    arena_reason: str | None = None  # for its head


@dataclass(frozen=True, slots=True)
class LanguageModel:
    """What a token costs in one signature. The figures per token need exact FLOPs."""

    tokens: int  # in one run
    context: int  # 0 if no state grows with it
    kv_cache_bytes: int  # all of the state
    flops_per_token: int | None
    read_bytes_per_token: int | None  # of weights, cache and adapters
    fixed_cache_bytes: int = 0  # the part of the state that does not grow with the context
    active_params: int | None = None  # the parameters that one token uses, in a mixture of experts


@dataclass(frozen=True, slots=True)
class Micro:
    """What the model needs on a microcontroller. Each field is None where it does not apply."""

    target: str | None = None
    arena_bytes: int | None = None  # the smallest arena in which allocation succeeds
    head_bytes: int | None = None
    tail_bytes: int | None = None
    reason: str | None = None  # why there is no arena for the target
    operators: tuple[str, ...] | None = None  # the methods of the resolver that register them
    npu: str | None = None
    npu_sram_bytes: int | None = None
    variables: int | None = None  # how many resource variables it has
    parts: ReadOnly[int] | None = None  # the arena's bytes, by `ArenaPart`
    peak_tensors: tuple[LiveTensor, ...] = ()  # those that make up `parts["tensors"]`
    flash: ReadOnly[int] | None = None  # the file's bytes: weights, quantization and graph
    runs: bool | None = None  # whether the target runs it, if that is known
    builds: tuple["Micro", ...] = ()  # with the target `all`, one for each known build

    @property
    def why_it_may_not_run(self) -> str | None:
        if self.runs:
            return None
        return self.reason or "some tensors have other sizes as it runs than the file stores"


@dataclass(frozen=True, slots=True)
class Range:
    low_bytes: int
    high_bytes: int


# The parts of the RAM, each with what it holds.
RAM_PARTS = {
    "weights": "Packed or expanded copies of the weights.",
    "activations": "The tensors between operators, and the temporaries of running kernels.",
    "indirection": "XNNPACK's tables of pointers, with one for each tap of each window.",
    "scratch": "Buffers that the builtin kernels keep from one inference to the next.",
    "state": "The model's variables.",
    "bookkeeping": "The runtime's records about tensors and operators.",
}
LANGUAGE_RAM_PARTS = {
    "weight_cache": "The packed weights, in a mapped file that takes storage too.",
    "kv_cache": "The keys and values of earlier tokens. It grows with the context.",
    "prefill": "What reading a prompt needs beyond decoding. It grows with the prefill length.",
    "tokenizer": "The tokenizer's vocabulary.",
    **RAM_PARTS,
}


@dataclass(frozen=True, slots=True)
class LiteRT:
    """What LiteRT does with the model, with its default XNNPACK delegate and one thread.

    The RAM is the heap after one inference, without the mapped model file. For the language model
    of a `.litertlm` file, it is LiteRT-LM's heap plus its weight cache.
    """

    ram_low_bytes: int | None = None
    ram_high_bytes: int | None = None
    parts: ReadOnly[Range] | None = None
    reason: str | None = None  # why there is no range
    costliest_op: int | None = None  # a position in `Report.ops`, if one operator dominates
    measured_bytes: int | None = None  # with --measure
    min_version: str | None = None  # the oldest TensorFlow Lite that has all its operators
    version_reason: str | None = None  # why there is none
    flex_ops: tuple[str, ...] | None = None  # None in a file that did not record them
    custom_ops: tuple[str, ...] | None = None
    partitions: int | None = None  # XNNPACK's, in the signature's own subgraph
    weight_cache_bytes: Range | None = None  # for LiteRT-LM; it is part of the RAM


@dataclass(frozen=True, slots=True)
class EntryPoint(HasTotals):
    """The totals of one signature."""

    KEYS = (
        *("name", *FIGURES, "complete", "inputs", "certainty", "language_model", "causes"),
        "at_least",
    )

    name: str | None
    totals: Totals = NO_TOTALS
    inputs: tuple[Input, ...] = ()
    language_model: LanguageModel | None = None
    causes: tuple[str, ...] = ()  # why some figures are not exact, as codes of notes

    @property
    def certainty(self) -> Certainty:
        """The certainty of its FLOPs."""
        return self.figure("flops").certainty

    @property
    def has_branches(self) -> bool:
        return Cause.COSTLIEST_BRANCH in self.causes


@dataclass(frozen=True, slots=True)
class Unassigned:
    """Measured time that the log does not prove to be one operator's."""

    name: str
    time: float


@dataclass(frozen=True, slots=True)
class Profile:
    """A measurement. The rows' times and the unassigned ones add up to its total."""

    unit: str  # `us` or `ticks`
    total: float  # the mean for one inference
    unassigned: tuple[Unassigned, ...]
    used_xnnpack: bool = False


@dataclass(frozen=True, slots=True)
class Report(HasTotals, Displayed):
    """The cost of one inference through one signature of a model."""

    KEYS = (
        *("schema", "model", "signature", "convention", "precision", "weight_type", "inputs"),
        *("outputs", "totals", "at_least", "certainty", "ops", "blocks", "hints", "memory"),
        *("signatures", "model_params", "model_weight_bytes", "model_at_least", "hides_weights"),
        *("notes", "settings", "language_model", "other_models", "micro", "profile", "litert"),
        *("operators", "estimated_file_bytes"),
    )
    schema: ClassVar[int] = SCHEMA

    model: str
    signature: str | None
    totals: Totals
    settings: Settings
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Input, ...] = ()
    precision: str | None = None  # how its layers compute
    weight_type: str | None = None  # the type that most of the parameters are stored in
    hides_weights: bool = False  # compiled operators hold some of the parameters
    ops: tuple[Row, ...] = ()  # none where only the figures are needed, or were saved
    blocks: tuple[Block, ...] = ()
    hints: tuple[Hint, ...] = ()
    memory: Memory = Memory()
    signatures: tuple[EntryPoint, ...] = ()
    whole_model: Totals = NO_TOTALS  # the weights of all signatures, with shared ones once
    notes: tuple[Note, ...] = ()
    language_model: LanguageModel | None = None
    other_models: tuple[ScanRow, ...] = ()  # in the same bundle
    micro: Micro = Micro()
    profile: Profile | None = None
    litert: LiteRT = field(default_factory=LiteRT)
    operators: tuple[str, ...] | None = (
        None  # the types in the whole file, which a runtime must have
    )

    def __repr__(self) -> str:
        return f"Report({self.model!r}, signature={self.signature!r}, {self.totals})"

    @property
    def convention(self) -> Convention:
        return self.settings.convention

    @property
    def certainty(self) -> Certainties:
        return Certainties.of(self)

    @property
    def model_params(self) -> int | None:
        return self.whole_model.params

    @property
    def model_weight_bytes(self) -> int | None:
        return self.whole_model.weight_bytes

    @property
    def model_at_least(self) -> Mapping[str, int]:
        return self.whole_model.at_least

    @property
    def estimated_file_bytes(self) -> Range | None:
        """The range of the file's size, where it cannot be exact, as with `quantize`."""
        low, high = self.estimated_low_bytes, self.estimated_high_bytes
        return None if low is None or high is None else Range(low, high)

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the count is incomplete, and what would complete it."""
        return tuple(note.message for note in self.notes if note.incomplete)

    @property
    def lacks_weights(self) -> bool:
        """Whether the file is without some of its constants, and so is not what would ship."""
        return any(note.code in ("short-weights", "missing-weights") for note in self.notes)

    @property
    def has_branches(self) -> bool:
        """Whether the count is of the costliest of several branches."""
        return any(each.has_branches for each in self.signatures if each.name == self.signature)

    @property
    def describes_xnnpack(self) -> bool:
        """Whether XNNPACK is the delegate, as it is unless a profile shows another or none."""
        return self.profile is None or self.profile.used_xnnpack

    def is_off_delegate(self, row: Row) -> bool:
        """Whether a row's work runs outside the delegate, as measured or else as predicted."""
        is_delegated = row.xnnpack if self.describes_xnnpack else row.delegated
        return is_delegated is False and row.kind is not Kind.CONTROL

    def with_convention(self, convention: Convention) -> "Report":
        """Return this report with its FLOPs derived by another convention."""
        if convention is self.convention:
            return self
        settings = self.settings._replace(convention=convention)
        rows = tuple(row.with_convention(self.convention, convention) for row in self.ops)
        signatures = tuple(
            replace(e, totals=e.totals.counted_under(settings, has_branches=e.has_branches))
            for e in self.signatures
        )
        totals = self.totals.counted_under(settings, has_branches=self.has_branches)
        report = replace(self, totals=totals, settings=settings, signatures=signatures)
        return report.with_rows(rows)

    def with_rows(self, rows: tuple[Row, ...]) -> "Report":
        """Return this report with other rows, and with each block's totals added up again."""
        blocks = (replace(e, totals=totals_of([rows[i] for i in e.ops])) for e in self.blocks)
        return replace(self, ops=rows, blocks=tuple(blocks))

    def groups(self, by: str, depth: int | None = None) -> tuple[Group, ...]:
        """Return the rows summed by `type`, `kind`, `scope` or `precision`, costliest first.

        Scopes form a tree, which `depth` cuts off after that many levels.
        """
        depth = whole_number("the depth", depth, 1, 1000)
        return rollup(self.ops, self.blocks, grouping(by, GROUPINGS), depth)

    def to_dict(self) -> dict[str, Any]:
        """Return what `tflops show --format json` prints."""
        return picked(self, self.KEYS)
