"""What an analysis finds. The fields are the keys of the JSON report."""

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
    """An input or an output of a signature, at the size that it is counted at.

    Attributes:
        name: Its name in the signature, or else its tensor's name.
        shape: Its shape. A size that is not known is -1, and the shape is null if the rank is not
            known.
        dtype: Its type, such as `float32`.
    """

    name: str
    shape: Shape | None
    dtype: str


@dataclass(frozen=True, slots=True)
class Hint:
    """A constant scale or shift that could fold into the layer before it.

    Attributes:
        layer: The position of the layer in the report's `ops`.
        ops: The positions of the operators that could fold into it.
        saved_ops: The operations that this would save.
        saved_params: The parameters that this would save.
    """

    layer: int
    ops: tuple[int, ...]
    saved_ops: int
    saved_params: int


@dataclass(frozen=True, slots=True)
class LiveTensor:
    """An activation that is alive at the peak.

    Attributes:
        name: The tensor's name.
        shape: Its shape.
        dtype: Its type.
        bytes: Its size.
    """

    name: str
    shape: Shape
    dtype: str
    bytes: int


@dataclass(frozen=True, slots=True)
class Memory:
    """Where the peak is, and why a memory figure is unknown.

    Attributes:
        peak_op: The position, in the report's `ops`, of the operator that runs at the peak.
        peak_tensors: The activations that are alive then, with the largest first.
        peak_reason: Why the peak is not known.
        arena_reason: Why the arena's head is not known.
    """

    peak_op: int | None = None
    peak_tensors: tuple[LiveTensor, ...] = ()
    peak_reason: str | None = None
    arena_reason: str | None = None


@dataclass(frozen=True, slots=True)
class LanguageModel:
    """What a token costs in one signature. The figures per token need exact FLOPs.

    Attributes:
        tokens: The tokens that one run takes.
        context: The context length, or 0 if no state grows with it.
        kv_cache_bytes: All of the state that is kept between runs.
        flops_per_token: The FLOPs of one run, divided by its tokens. It needs exact FLOPs.
        read_bytes_per_token: The bytes of weights, cache and adapters that are read for each token.
        fixed_cache_bytes: The part of the state that does not grow with the context.
        active_params: In a mixture of experts, the parameters that one token uses.
    """

    tokens: int
    context: int
    kv_cache_bytes: int
    flops_per_token: int | None
    read_bytes_per_token: int | None
    fixed_cache_bytes: int = 0
    active_params: int | None = None


@dataclass(frozen=True, slots=True)
class Micro:
    """What the model needs on a microcontroller. Each field is None where it does not apply.

    Attributes:
        target: The chip that was named with `--target`.
        head_bytes: The arena's head, which holds the activations and the kernels' scratch.
        tail_bytes: The arena's tail, which holds what lasts as long as the interpreter.
        reason: Why there is no arena for the target.
        operators: The methods of `MicroMutableOpResolver` that register its operators.
        npu: The Ethos-U that it was compiled for.
        npu_sram_bytes: The SRAM that this NPU needs.
        variables: The number of its resource variables.
        parts: The arena's bytes, by what they hold.
        peak_tensors: The tensors that are alive when the arena's head is fullest.
        flash: The file's bytes, as `weights`, `quantization` and `graph`.
        runs: Whether the target runs it, or null if that is not known.
        builds: With `--target all`, the same record for each known build.
    """

    target: str | None = None
    arena_bytes: int | None = None  # the smallest arena in which allocation succeeds
    head_bytes: int | None = None
    tail_bytes: int | None = None
    reason: str | None = None
    operators: tuple[str, ...] | None = None
    npu: str | None = None
    npu_sram_bytes: int | None = None
    variables: int | None = None
    parts: ReadOnly[int] | None = None
    peak_tensors: tuple[LiveTensor, ...] = ()
    flash: ReadOnly[int] | None = None
    runs: bool | None = None
    builds: tuple["Micro", ...] = ()

    @property
    def why_it_may_not_run(self) -> str | None:
        if self.runs:
            return None
        return self.reason or "some tensors have other sizes as it runs than the file stores"


@dataclass(frozen=True, slots=True)
class Range:
    """A number of bytes that is known only to lie between two ends.

    Attributes:
        low_bytes: The low end.
        high_bytes: The high end.
    """

    low_bytes: int
    high_bytes: int


# The parts of the RAM, each with what it holds.
RAM_PARTS = {
    "weights": "Packed or expanded copies of the weights.",
    "activations": "The tensors between operators, and the temporaries of running kernels.",
    "indirection": "XNNPACK's pointers, one per kernel position and output pixel.",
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

    Attributes:
        parts: The range of each part of the RAM, by its name.
        reason: Why the RAM is not known.
        costliest_op: The position, in the report's `ops`, of an operator that takes a third of the
            RAM.
        measured_bytes: With `--measure`, the heap that was measured.
        min_version: The oldest TensorFlow Lite that has all of its operators.
        version_reason: Why no release loads it.
        flex_ops: Its operators that need the Select TF ops library. It is null in an old saved
            report.
        custom_ops: Its operators that need a kernel or a delegate from the app.
        partitions: The number of XNNPACK partitions in the signature's own subgraph.
        weight_cache_bytes: For a `.litertlm`, the size of the weight cache. It is a part of the
            RAM.
    """

    ram_low_bytes: int | None = None
    ram_high_bytes: int | None = None
    parts: ReadOnly[Range] | None = None
    reason: str | None = None
    costliest_op: int | None = None
    measured_bytes: int | None = None
    min_version: str | None = None
    version_reason: str | None = None
    flex_ops: tuple[str, ...] | None = None
    custom_ops: tuple[str, ...] | None = None
    partitions: int | None = None
    weight_cache_bytes: Range | None = None


@dataclass(frozen=True, slots=True)
class EntryPoint(HasTotals):
    """The totals of one signature.

    Attributes:
        name: The signature's key. A key that the file repeats reads `key#2`.
        complete: Whether the MACs are exact.
        inputs: Its inputs.
        certainty: The certainty of its FLOPs.
        language_model: What a token costs, if it prefills or decodes.
        causes: The codes of the notes that explain why some figures are not exact.
        at_least: The lower bound of each figure that is not exact, by its name.
    """

    KEYS = (
        *("name", *FIGURES, "complete", "inputs", "certainty", "language_model", "causes"),
        "at_least",
    )

    name: str | None
    totals: Totals = NO_TOTALS
    inputs: tuple[Input, ...] = ()
    language_model: LanguageModel | None = None
    causes: tuple[str, ...] = ()

    @property
    def certainty(self) -> Certainty:
        """The certainty of its FLOPs."""
        return self.figure("flops").certainty

    @property
    def has_branches(self) -> bool:
        return Cause.COSTLIEST_BRANCH in self.causes


@dataclass(frozen=True, slots=True)
class Unassigned:
    """Measured time that the log does not prove to be one operator's.

    Attributes:
        name: The name of the step in the log.
        time: Its mean time for one inference.
    """

    name: str
    time: float


@dataclass(frozen=True, slots=True)
class Profile:
    """A measurement. The rows' times and the unassigned ones add up to its total.

    Attributes:
        unit: `us` or `ticks`.
        total: The mean time of one inference.
        unassigned: The time that cannot be tied to an operator.
        used_xnnpack: Whether the run used the XNNPACK delegate.
    """

    unit: str
    total: float
    unassigned: tuple[Unassigned, ...]
    used_xnnpack: bool = False


@dataclass(frozen=True, slots=True)
class Report(HasTotals, Displayed):
    """The cost of one inference through one signature of a model.

    Attributes:
        schema: The version of this format.
        model: The model's path, with the member's name if it is inside another file.
        signature: The signature that was counted, or null if the model declares none.
        convention: What the FLOPs include: `macs`, `bias`, `all` or `converter`.
        precision: How its layers compute, such as `int8`. It is null if no layer can be seen.
        weight_type: The type in which most of its parameters are stored.
        inputs: The signature's inputs, at the size that they were counted at.
        outputs: The signature's outputs.
        totals: The figures of one inference.
        at_least: The lower bound of each figure that is not exact, by its name.
        certainty: Each figure's certainty, by its name: `exact`, `at_least` or `unknown`.
        ops: A row for each operator. It is empty if only the totals were saved.
        blocks: The normalization layers that the converter broke into small operators.
        hints: The constant scales and shifts that could fold into a layer.
        memory: Where the peak of the activations is.
        signatures: The totals of each of the model's signatures.
        model_params: The parameters of all signatures together, with shared ones counted once.
        model_weight_bytes: The bytes that those parameters occupy.
        model_at_least: The lower bounds of those two figures, if they are not exact.
        hides_weights: Whether compiled operators hold some of the parameters.
        notes: What the count assumes or lacks.
        settings: The counting options, under the names of their keywords.
        language_model: What a token costs, if this signature prefills or decodes.
        other_models: The other models in the same bundle.
        micro: What the model needs on a microcontroller.
        profile: The measured time, with `--profile` or `--measure`.
        litert: What the model needs on a phone.
        operators: The types of operator in the whole file, which a runtime must have kernels for.
        estimated_file_bytes: With `--quantize`, the range of the file's size.
    """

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
    precision: str | None = None
    weight_type: str | None = None
    hides_weights: bool = False
    ops: tuple[Row, ...] = ()
    blocks: tuple[Block, ...] = ()
    hints: tuple[Hint, ...] = ()
    memory: Memory = Memory()
    signatures: tuple[EntryPoint, ...] = ()
    whole_model: Totals = NO_TOTALS  # the weights of all signatures, with shared ones once
    notes: tuple[Note, ...] = ()
    language_model: LanguageModel | None = None
    other_models: tuple[ScanRow, ...] = ()
    micro: Micro = Micro()
    profile: Profile | None = None
    litert: LiteRT = field(default_factory=LiteRT)
    operators: tuple[str, ...] | None = None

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
