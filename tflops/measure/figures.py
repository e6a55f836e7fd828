"""Measure the figures of a count: its FLOPs, its parameters, its memory and so on.

`SignatureFigures` has a method for each figure, and `FORMULAS` lists those methods by the figure's
name. A figure is worked out only when it is asked for, so that a scan pays only for its columns.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from tflops.base.cost import Kind
from tflops.base.errors import TflopsError, Unknown, attempt
from tflops.count.counter import ModelCounter
from tflops.count.inputs import has_fixed_sizes
from tflops.count.signature import Count, count_stale_tensors
from tflops.count.variant import Variant
from tflops.count.walk.trace import Run
from tflops.measure.liveness import Liveness
from tflops.measure.parameters import ParameterSearch
from tflops.measure.parameters.records import Parameters
from tflops.measure.persistent import prepared_constant_bytes, state_bytes
from tflops.measure.precision import Precision, precision_of
from tflops.measure.traffic import subgraph_traffic
from tflops.micro import MicroPlan
from tflops.results.certainty import Cause, Reading, flops_in, work_in
from tflops.results.figures import FIGURES, Totals, per_second
from tflops.results.records import ReadOnly
from tflops.results.report import LiteRT, Micro, Range

if TYPE_CHECKING:  # a scan with few columns needs neither, so they load on first use
    from tflops.litert import Runtime
    from tflops.measure.rows import RowBuilder

_WHY_RAM_IS_UNKNOWN = {
    Cause.NO_OPERATORS: "it has no operators",
    Cause.OPEN_INPUT: "an input has an open size",
    Cause.PINNED_SIZE: "a constant suits only the stored size",
}


class ModelFigures:
    """Measures the signatures of one model. It keeps the work that they have in common.

    Only the `wanted` figures go into each signature's totals.
    """

    def __init__(self, counter: ModelCounter, wanted: Collection[str] = FIGURES) -> None:
        self.counter = counter
        self.wanted = wanted
        self._parameter_searches: dict[Variant, ParameterSearch] = {}
        self._micro_plans: dict[Variant, MicroPlan] = {}

    def measure(self, count: Count) -> "SignatureFigures":
        return SignatureFigures(self, count)

    def parameter_search(self, variant: Variant) -> ParameterSearch:
        if variant not in self._parameter_searches:
            self._parameter_searches[variant] = ParameterSearch(variant)
        return self._parameter_searches[variant]

    def micro_plan(self, variant: Variant) -> MicroPlan:
        if variant not in self._micro_plans:
            is_unmodified = not (variant.has_resized_constants or variant.file_size)
            self._micro_plans[variant] = MicroPlan(variant.model, is_unmodified=is_unmodified)
        return self._micro_plans[variant]

    @cached_property
    def loading_needs(self) -> LiteRT:
        from tflops.litert.loading import loading_needs_of

        needs = loading_needs_of(self.counter.stored)
        # The converter chooses newer versions of the operators for a quantized model.
        return replace(needs, min_version=None) if self.counter.settings.quantize else needs

    @cached_property
    def runtime(self) -> "Runtime":
        from tflops.litert import runtime_for

        return runtime_for(self.counter.stored)

    def run_of_each_signature(self) -> list[Run]:
        """Return a run of each signature. Raises `Unknown` if one cannot be counted."""
        if self._runs is None:
            raise Unknown("another of its signatures cannot be counted")
        return self._runs

    @cached_property
    def _runs(self) -> list[Run] | None:
        signatures = self.counter.stored.signatures
        try:
            return [self.counter.count_at_given_or_own_sizes(each).run for each in signatures]
        except TflopsError:
            return None


class SignatureFigures:
    """The figures of one signature's count."""

    def __init__(self, model: ModelFigures, count: Count) -> None:
        self.model = model
        self.counter = model.counter
        self.count = count
        self._settings = model.counter.settings
        self._causes = count.causes
        self._work = work_in(count.run.cost, self._causes)

    @cached_property
    def totals(self) -> Totals:
        """The figures that are wanted, and that apply under the settings."""
        readings = {
            name: FORMULAS[name](self)
            for name, figure in FIGURES.items()
            if name in self.model.wanted and figure.applies_with(self._settings)
        }
        return Totals(ReadOnly(readings), self.count.complete)

    # The figures

    def macs(self) -> Reading:
        return self._work["macs"]

    def other_ops(self) -> Reading:
        return self._work["other_ops"]

    def bias_ops(self) -> Reading:
        return self._work["bias_ops"]

    def converter_ops(self) -> Reading:
        return self._work["converter_ops"]

    def flops(self) -> Reading:
        return flops_in(self._work, self._settings.convention)

    def flops_per_second(self) -> Reading:
        return per_second(self.flops(), self._settings)

    def params(self) -> Reading:
        return self._reading_of_weights(self.parameters.elements, is_hidden=self.is_compiled)

    def weight_bytes(self) -> Reading:
        parameters = self.parameters
        return self._reading_of_weights(parameters.bytes, is_hidden=parameters.has_hidden_weights)

    def file_bytes(self) -> Reading:
        if self._settings.quantize:
            return Reading(reason="the quantized model has not been exported yet")
        if self.count.variant.has_resized_constants:
            return Reading(reason="--rescale changes the size of its constants")
        stored = self.counter.stored
        why = "a firmware image does not say where its model ends"
        return Reading.of(stored.file_bytes, is_exact=not stored.is_linked, reason=why)

    def peak_activation_bytes(self) -> Reading:
        if isinstance(self.liveness, Unknown):
            return Reading(reason=str(self.liveness))
        return self._no_surer_than_the_macs(self.liveness.peak)

    def arena_head_bytes(self) -> Reading:
        has_stored_shapes = not self._is_resized and has_fixed_sizes(self.count.inputs)
        head = self.model.micro_plan(self.count.variant).head(has_stored_shapes=has_stored_shapes)
        return Reading(reason=str(head)) if isinstance(head, Unknown) else Reading(head)

    def arena_bytes(self) -> Reading:
        stored = self._micro_at_stored_sizes
        if stored.arena_bytes is None:
            return Reading(reason=stored.reason)
        reason = self.micro.reason
        return Reading.of(stored.arena_bytes, is_exact=not reason, reason=reason)

    def state_bytes(self) -> Reading:
        return Reading(state_bytes(self.count.run, self.counter.rules))

    def moved_bytes(self) -> Reading:
        moved = subgraph_traffic(self.count.run, self.counter.rules, {})
        return self._no_surer_than_the_macs(moved.counted, is_whole=moved.is_exact)

    def prepared_bytes(self) -> Reading:
        return prepared_constant_bytes(self.count.run, self.count.variant.model, self.counter.rules)

    def nonzero_macs(self) -> Reading:
        counts = [row.nonzero_macs for row in self.layout.rows]
        # The branch with the most FLOPs is counted, but another may have fewer zeros.
        is_whole = None not in counts and Cause.COSTLIEST_BRANCH not in self._causes
        return self._no_surer_than_the_macs(sum(filter(None, counts)), is_whole=is_whole)

    def ram_low_bytes(self) -> Reading:
        return Reading(self.litert.ram_low_bytes, reason=self.litert.reason)

    def ram_high_bytes(self) -> Reading:
        return Reading(self.litert.ram_high_bytes, reason=self.litert.reason)

    def estimated_low_bytes(self) -> Reading:
        return Reading(self._estimated_size.low_bytes)

    def estimated_high_bytes(self) -> Reading:
        return Reading(self._estimated_size.high_bytes)

    @cached_property
    def _estimated_size(self) -> Range:
        from tflops.count.quantize.file_size import change_in_constants

        variant = self.count.variant
        assert variant.file_size
        growth = change_in_constants(self.counter.stored, variant.model)
        return Range(variant.file_size.low_bytes + growth, variant.file_size.high_bytes + growth)

    def _no_surer_than_the_macs(self, amount: int, *, is_whole: bool = True) -> Reading:
        """Return a figure that is exact only if the MACs are, because it rests on the same walk."""
        macs = self.macs()
        if Cause.PINNED_SIZE in self._causes:  # its tensors may be too large as well as too small
            return Reading(reason=macs.reason)
        return Reading.of(amount, is_exact=is_whole and macs.is_exact, reason=macs.reason)

    def _reading_of_weights(self, amount: int, *, is_hidden: bool) -> Reading:
        """Return a figure about the weights, which is a lower bound if there may be more."""
        if is_hidden:
            return Reading(reason="compiled operators hide their parameters")
        if Cause.NO_OPERATORS in self._causes:
            return Reading.of(amount, is_exact=False, reason="the count is incomplete")
        if not all(each.is_proved for each in self.parameters.masks.values()):
            why = "a constant whose values cannot be read is an attention mask or a learned bias"
            return Reading.of(amount, is_exact=False, reason=why)
        # An operator that tflops does not know may keep weights in its options.
        is_whole = Kind.OPAQUE not in self.parameters.kinds
        return Reading.of(amount, is_exact=is_whole, reason="an unknown operator may hold more")

    # What the figures rest on

    @cached_property
    def parameters(self) -> Parameters:
        return self.model.parameter_search(self.count.variant).of(self.count.signature.subgraph)

    @cached_property
    def is_compiled(self) -> bool:
        """Whether the signature runs an operator that was compiled for an accelerator."""
        rules = self.counter.rules
        op_types = self.counter.stored.op_types
        compiled = {op_type for op_type in op_types if rules[op_type].kind is Kind.COMPILED}
        if not compiled:
            return False
        runs = self.count.run.with_callees()
        return any(op.type in compiled for run in runs for op in run.graph.ops)

    @cached_property
    def precision(self) -> Precision:
        if self.is_compiled:
            return Precision(None)
        return precision_of(self.count.run, self.counter.rules)

    @cached_property
    def liveness(self) -> Liveness | Unknown:
        if self.is_compiled:
            return Unknown("a compiled operator hides its tensors")
        return attempt(lambda: Liveness(self.count.run, self.counter.rules))

    @cached_property
    def layout(self) -> "RowBuilder":
        from tflops.measure.rows import RowBuilder

        liveness = None if isinstance(self.liveness, Unknown) else self.liveness
        return RowBuilder(self.count, self.parameters, liveness)

    @property
    def partitions(self) -> int:
        return self.model.runtime.partitions(self.count.run)

    @cached_property
    def litert(self) -> LiteRT:
        without_ram = replace(self.model.loading_needs, partitions=self.partitions)
        try:
            return self._with_ram(without_ram)
        except Unknown as why:
            return replace(without_ram, reason=str(why))

    def _with_ram(self, found: LiteRT) -> LiteRT:
        from tflops.litert import with_ram

        state = self.state_bytes().value
        if state is None:
            raise Unknown("the size of a variable is not known")
        for cause, why in _WHY_RAM_IS_UNKNOWN.items():
            if cause in self._causes:
                raise Unknown(why)
        model = self.model
        return with_ram(found, model.runtime, self.count.run, model.run_of_each_signature, state)

    @cached_property
    def micro(self) -> Micro:
        return self._at_run_time_sizes(self._micro_at_stored_sizes)

    @cached_property
    def _micro_at_stored_sizes(self) -> Micro:
        plan = self.model.micro_plan(self.count.variant)
        return plan.on(self._settings.target, has_stored_shapes=not self._is_resized)

    def _at_run_time_sizes(self, micro: Micro) -> Micro:
        """Withdraw what does not hold if an inference has other shapes than the file stores.

        TFLite Micro allocates by the stored shapes alone.
        """
        micro = replace(micro, builds=tuple(map(self._at_run_time_sizes, micro.builds)))
        if micro.arena_bytes and Cause.OPEN_INPUT in self._causes:
            why = "an input has an open size; convert the model at the size that you need"
            unsized = replace(micro, arena_bytes=None, head_bytes=None, tail_bytes=None, parts=None)
            return replace(unsized, reason=why, runs=None, peak_tensors=())
        if micro.runs and self.count_stale_tensors:
            return replace(micro, runs=None)
        return micro

    @cached_property
    def count_stale_tensors(self) -> int:
        """The number of tensors whose shape in an inference differs from the stored one."""
        return count_stale_tensors(self.count.run)

    @property
    def _is_resized(self) -> bool:
        """Whether the model runs at other sizes than its graph states."""
        variant = self.count.variant
        if not variant.is_exportable:
            return True
        if variant.is_rescaled:
            return self.count_stale_tensors > 0
        return any(each.resized for each in self.count.inputs)


FORMULAS: dict[str, Callable[[SignatureFigures], Reading]] = {
    "flops": SignatureFigures.flops,
    "macs": SignatureFigures.macs,
    "other_ops": SignatureFigures.other_ops,
    "params": SignatureFigures.params,
    "weight_bytes": SignatureFigures.weight_bytes,
    "file_bytes": SignatureFigures.file_bytes,
    "peak_activation_bytes": SignatureFigures.peak_activation_bytes,
    "arena_head_bytes": SignatureFigures.arena_head_bytes,
    "state_bytes": SignatureFigures.state_bytes,
    "arena_bytes": SignatureFigures.arena_bytes,
    "moved_bytes": SignatureFigures.moved_bytes,
    "prepared_bytes": SignatureFigures.prepared_bytes,
    "nonzero_macs": SignatureFigures.nonzero_macs,
    "flops_per_second": SignatureFigures.flops_per_second,
    "bias_ops": SignatureFigures.bias_ops,
    "converter_ops": SignatureFigures.converter_ops,
    "ram_low_bytes": SignatureFigures.ram_low_bytes,
    "ram_high_bytes": SignatureFigures.ram_high_bytes,
    "estimated_low_bytes": SignatureFigures.estimated_low_bytes,
    "estimated_high_bytes": SignatureFigures.estimated_high_bytes,
}
