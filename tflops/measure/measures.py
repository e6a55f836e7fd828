"""The figures of one signature. Each has a method of its name."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property, partial

from tflops.base.cost import Kind
from tflops.base.errors import TflopsError, Unknown, attempt
from tflops.count.analysis import Analysis
from tflops.count.inputs import has_fixed_sizes
from tflops.count.signature import Count, stale_tensors
from tflops.count.variant import Variant
from tflops.count.walk.trace import Run
from tflops.litert import Runtime, runtime_for, with_ram
from tflops.litert.loading import loading_needs_of
from tflops.measure.kept import prepared_by, state_bytes
from tflops.measure.liveness import Liveness
from tflops.measure.parameters import ParameterSearch
from tflops.measure.parameters.found import Parameters
from tflops.measure.precision import Precision, precision_of
from tflops.measure.rows import Layout
from tflops.measure.traffic import moved_in
from tflops.micro import MicroPlan
from tflops.results.certainty import Cause, Reading, flops_in, work_in
from tflops.results.figures import FIGURES, Totals, per_second
from tflops.results.records import ReadOnly
from tflops.results.report import LiteRT, Micro

_NO_HEAP: dict[str, str] = {
    Cause.OPEN_INPUT: "an input has an open size",
    Cause.PINNED_SIZE: "a constant suits only the stored size",
    Cause.NO_OPERATORS: "it has no operators",
}


class Shared:
    """What the signatures of one variant have in common."""

    def __init__(self, variant: Variant) -> None:
        self._variant = variant

    @cached_property
    def parameters(self) -> ParameterSearch:
        return ParameterSearch(self._variant)

    @cached_property
    def micro(self) -> MicroPlan:
        return MicroPlan(self._variant.model, is_the_file=not self._variant.has_grown)

    @cached_property
    def loading(self) -> LiteRT:
        return loading_needs_of(self._variant.model)


class Measurer:
    """Measures the counts of one model. What they share is worked out once, or fails once."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._shared: dict[Variant, Shared] = {}

    def of(self, counted: Count) -> "Measures":
        if counted.variant not in self._shared:
            self._shared[counted.variant] = Shared(counted.variant)
        return Measures(self, counted, self._shared[counted.variant])

    @cached_property
    def runtime(self) -> Runtime:
        return runtime_for(self.analysis.stored)

    def run_of_each_signature(self) -> list[Run]:
        """Return a run of each signature. Raises `Unknown` if one cannot be counted."""
        if self._runs is None:
            raise Unknown("another of its signatures cannot be counted")
        return self._runs

    @cached_property
    def _runs(self) -> list[Run] | None:
        signatures = self.analysis.stored.signatures
        try:
            return [self.analysis.count_for_the_list(each).run for each in signatures]
        except TflopsError:
            return None


class Measures:
    def __init__(self, model: Measurer, counted: Count, shared: Shared) -> None:
        self.analysis = model.analysis
        self.counted = counted
        self._model = model
        self._settings = model.analysis.settings
        self._shared = shared
        self._causes = counted.causes
        self._work = work_in(counted.run.cost, self._causes)

    def totals(self, wanted: Collection[str]) -> Totals:
        readings = {
            name: self._work.get(name) or getattr(self, name)()
            for name, figure in FIGURES.items()
            if name in wanted and figure.applies_with(self._settings)
        }
        return Totals(ReadOnly(readings), self.counted.complete)

    def flops(self) -> Reading:
        return flops_in(self._work, self._settings.convention)

    def flops_per_second(self) -> Reading:
        return per_second(self.flops(), self._settings)

    def params(self) -> Reading:
        return self._of_weights(self.parameters.elements, is_hidden=self.is_compiled)

    def weight_bytes(self) -> Reading:
        return self._of_weights(self.parameters.bytes, is_hidden=self.parameters.hides_bytes)

    def file_bytes(self) -> Reading:
        if self.counted.variant.has_grown:
            return Reading(reason="--rescale changes the size of its constants")
        stored, why = self.analysis.stored, "a firmware image does not say where its model ends"
        return Reading.of(stored.file_bytes, is_exact=not stored.is_linked, reason=why)

    def peak_activation_bytes(self) -> Reading:
        if isinstance(self.liveness, Unknown):
            return Reading(reason=str(self.liveness))
        return self._of_the_walk(self.liveness.peak)

    def arena_head_bytes(self) -> Reading:
        is_as_stored = not self._is_resized and has_fixed_sizes(self.counted.inputs)
        head = self._shared.micro.head(is_as_stored=is_as_stored)
        return Reading(reason=str(head)) if isinstance(head, Unknown) else Reading(head)

    def arena_bytes(self) -> Reading:
        micro = self._at_stored_sizes
        if micro.arena_bytes is None:
            return Reading(reason=micro.reason)
        return Reading.of(
            micro.arena_bytes, is_exact=not self.micro.reason, reason=self.micro.reason
        )

    def state_bytes(self) -> Reading:
        return Reading(state_bytes(self.counted.run, self.analysis.rules))

    def moved_bytes(self) -> Reading:
        moved = moved_in(self.counted.run, self.analysis.rules, {})
        return self._of_the_walk(moved.counted, is_whole=moved.is_exact)

    def prepared_bytes(self) -> Reading:
        return prepared_by(self.counted.run, self.counted.variant.model, self.analysis.rules)

    def nonzero_macs(self) -> Reading:
        counts = [row.nonzero_macs for row in self.layout.rows]
        # The branch with the most FLOPs is counted, but another may have fewer zeros.
        is_whole = None not in counts and Cause.COSTLIEST_BRANCH not in self._causes
        return self._of_the_walk(sum(filter(None, counts)), is_whole=is_whole)

    def ram_low_bytes(self) -> Reading:
        return Reading(self.litert.ram_low_bytes, reason=self.litert.reason)

    def ram_high_bytes(self) -> Reading:
        return Reading(self.litert.ram_high_bytes, reason=self.litert.reason)

    def _of_the_walk(self, count: int, *, is_whole: bool = True) -> Reading:
        """A figure that is no surer than the MACs."""
        macs = self._work["macs"]
        if Cause.PINNED_SIZE in self._causes:  # its tensors may be too large as well as too small
            return Reading(reason=macs.reason)
        return Reading.of(count, is_exact=is_whole and macs.is_exact, reason=macs.reason)

    def _of_weights(self, count: int, *, is_hidden: bool) -> Reading:
        """An operator that tflops does not know may hold weights in its options."""
        if is_hidden:
            return Reading(reason="compiled operators hide their parameters")
        if Cause.NO_OPERATORS in self._causes:
            return Reading.of(count, is_exact=False, reason="the count is incomplete")
        if not all(each.is_proved for each in self.parameters.masks.values()):
            why = "a constant whose values cannot be read is an attention mask or a learned bias"
            return Reading.of(count, is_exact=False, reason=why)
        is_whole = Kind.OPAQUE not in self.parameters.kinds
        return Reading.of(count, is_exact=is_whole, reason="an unknown operator may hold more")

    @cached_property
    def parameters(self) -> Parameters:
        return self._shared.parameters.of(self.counted.signature.subgraph)

    @cached_property
    def is_compiled(self) -> bool:
        rules, runs = self.analysis.rules, self.counted.run.with_callees()
        compiled = {e for e in self.analysis.stored.op_types if rules[e].kind is Kind.COMPILED}
        return bool(compiled) and any(op.type in compiled for run in runs for op in run.graph.ops)

    @cached_property
    def precision(self) -> Precision:
        if self.is_compiled:
            return Precision(None)
        return precision_of(self.counted.run, self.analysis.rules)

    @cached_property
    def liveness(self) -> Liveness | Unknown:
        if self.is_compiled:
            return Unknown("a compiled operator hides its tensors")
        return attempt(partial(Liveness, self.counted.run, self.analysis.rules))

    @cached_property
    def layout(self) -> Layout:
        liveness = None if isinstance(self.liveness, Unknown) else self.liveness
        return Layout(self.counted, self.parameters, liveness)

    @property
    def loading(self) -> LiteRT:
        return self._shared.loading

    @property
    def runtime(self) -> Runtime:
        return self._model.runtime

    @property
    def partitions(self) -> int:
        return self.runtime.partitions(self.counted.run)

    @cached_property
    def litert(self) -> LiteRT:
        without_ram = replace(self.loading, partitions=self.partitions)
        try:
            return self._with_ram(without_ram)
        except Unknown as why:
            return replace(without_ram, reason=str(why))

    def _with_ram(self, found: LiteRT) -> LiteRT:
        if (state := self.state_bytes().value) is None:
            raise Unknown("the size of a variable is not known")
        for cause in sorted(self._causes & _NO_HEAP.keys()):
            raise Unknown(_NO_HEAP[cause])
        all_entries = self._model.run_of_each_signature
        return with_ram(found, self.runtime, self.counted.run, all_entries, state)

    @cached_property
    def micro(self) -> Micro:
        return self._in_use(self._at_stored_sizes)

    @cached_property
    def _at_stored_sizes(self) -> Micro:
        return self._shared.micro.on(self._settings.target, is_as_stored=not self._is_resized)

    def _in_use(self, micro: Micro) -> Micro:
        """TFLite Micro goes by the stored shapes, which may not be those of an inference."""
        micro = replace(micro, builds=tuple(map(self._in_use, micro.builds)))
        if micro.arena_bytes and Cause.OPEN_INPUT in self._causes:
            why = "an input has an open size; convert the model at the size that you need"
            unsized = replace(micro, arena_bytes=None, head_bytes=None, tail_bytes=None, parts=None)
            return replace(unsized, reason=why, runs=None, peak_tensors=())
        return replace(micro, runs=None) if micro.runs and self.stale_tensors else micro

    @cached_property
    def stale_tensors(self) -> int:
        return stale_tensors(self.counted.run)

    @property
    def _is_resized(self) -> bool:
        """Whether it runs at other sizes than its graph states."""
        variant = self.counted.variant
        if variant.is_rescaled and variant.is_exportable:
            return bool(self.stale_tensors)
        return not variant.is_exportable or any(each.resized for each in self.counted.inputs)
