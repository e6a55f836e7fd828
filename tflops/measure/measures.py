"""The figures of one signature. Each has a method of its name."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

from tflops.base.cost import Kind, Unknown
from tflops.base.errors import TflopsError
from tflops.count.analysis import Analysis
from tflops.count.inputs import has_fixed_sizes
from tflops.count.signature import Count, stale_tensors
from tflops.count.variant import Variant
from tflops.litert import with_heap
from tflops.litert.heap import Heap
from tflops.litert.loading import needs_of
from tflops.measure.kept import prepared_by, state_bytes
from tflops.measure.liveness import Liveness, liveness_of
from tflops.measure.parameters import ParameterSearch
from tflops.measure.parameters.found import Parameters
from tflops.measure.precision import Precision, precision_of
from tflops.measure.rows import Layout
from tflops.micro import MicroPlan
from tflops.results.certainty import Cause, Reading, flops_in, work_in
from tflops.results.figures import FIGURES, Totals, per_second
from tflops.results.heap import LiteRT
from tflops.results.records import ReadOnly
from tflops.results.report import Micro

_NO_HEAP: dict[str, str] = {
    Cause.OPEN_INPUT: "an input has an open size",
    Cause.PINNED_SIZE: "a constant suits only the stored size",
    Cause.NO_OPERATORS: "it has no operators",
}


def heap_in(analysis: Analysis) -> Callable[[], Heap | Unknown]:
    """It is worked out once, or else fails once, however many signatures ask."""

    @cache
    def attempt() -> Heap | Unknown:
        try:
            counts = map(analysis.count_for_the_list, analysis.stored.signatures)
            return Heap(analysis.stored, [run for e in counts for run in e.run.with_callees()])
        except TflopsError:
            return Unknown("another of its signatures cannot be counted")
        except Unknown as why:
            return why.as_result()

    return attempt


class Shared:
    """What the signatures of one variant have in common."""

    def __init__(self, variant: Variant, heap: Callable[[], Heap | Unknown]) -> None:
        self.heap = heap
        self._variant = variant

    @cached_property
    def parameters(self) -> ParameterSearch:
        variant = self._variant
        return ParameterSearch(variant.model, variant.rules, variant.masks())

    @cached_property
    def micro(self) -> MicroPlan:
        return MicroPlan(self._variant.model, is_the_file=not self._variant.has_grown)

    @cached_property
    def loading(self) -> LiteRT:
        return needs_of(self._variant.model)


class Measures:
    def __init__(self, analysis: Analysis, counted: Count, shared: Shared) -> None:
        self.analysis = analysis
        self.counted = counted
        self._settings = analysis.settings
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
        moved = self.counted.run.moved
        return self._of_the_walk(moved.bytes, is_whole=moved.is_whole)

    def prepared_bytes(self) -> Reading:
        prepared = prepared_by(self.counted.run, self.counted.variant.model, self.analysis.rules)
        return Reading.of(prepared.bytes, is_exact=prepared.is_whole)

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
        is_whole = Kind.OPAQUE not in self.parameters.kinds
        return Reading.of(count, is_exact=is_whole, reason="an unknown operator may hold more")

    @cached_property
    def parameters(self) -> Parameters:
        return self._shared.parameters.of(self.counted.signature.subgraph)

    @cached_property
    def is_compiled(self) -> bool:
        types = {op.type for run in self.counted.run.with_callees() for op in run.graph.ops}
        return any(self.analysis.rules[name].kind is Kind.COMPILED for name in types)

    @cached_property
    def precision(self) -> Precision:
        if self.is_compiled:
            return Precision(None)
        return precision_of(self.counted.run, self.analysis.rules)

    @cached_property
    def liveness(self) -> Liveness | Unknown:
        return liveness_of(self.counted.run, self.analysis.rules, is_compiled=self.is_compiled)

    @cached_property
    def layout(self) -> Layout:
        liveness = None if isinstance(self.liveness, Unknown) else self.liveness
        return Layout(self.counted, self.parameters, liveness)

    @property
    def loading(self) -> LiteRT:
        return self._shared.loading

    @cached_property
    def litert(self) -> LiteRT:
        needs = self.loading
        if (state := self.state_bytes().value) is None:
            return replace(needs, reason="the size of a variable is not known")
        if why := next(filter(None, map(_NO_HEAP.get, sorted(self._causes))), None):
            return replace(needs, reason=why)
        return with_heap(needs, self._shared.heap, self.counted.run, state)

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
            sizes: dict[str, Any] = dict.fromkeys(
                ("arena_bytes", "head_bytes", "tail_bytes", "parts")
            )
            return replace(micro, reason=why, runs=None, peak_tensors=(), **sizes)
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
