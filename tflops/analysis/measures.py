"""The figures of one signature. Each has a method of its name, which runs when it is asked for."""

from functools import cached_property
from typing import NamedTuple

from tflops.analysis.count import stale_tensors
from tflops.analysis.inputs import has_fixed_sizes
from tflops.analysis.liveness import Liveness, liveness_of
from tflops.analysis.micro import Firmware
from tflops.analysis.parameters.found import Parameters
from tflops.analysis.prepared import prepared_by
from tflops.analysis.rows import Layout
from tflops.analysis.stages import Analysis
from tflops.analysis.state import state_bytes
from tflops.cost import Kind, Unknown
from tflops.graph import Signature
from tflops.results.certainty import Cause, Certainty
from tflops.results.figures import FIGURES, Reading
from tflops.results.report import Micro


class Amount(NamedTuple):
    """A figure's value, with any cause of doubt that the count as a whole does not have."""

    value: int | None
    cause: Cause | None = None


def _part(value: int, *, is_whole: bool) -> Amount:
    return Amount(value, None if is_whole else Cause.PARTLY_MEASURED)


class Measures:
    def __init__(self, analysis: Analysis, signature: Signature) -> None:
        self.analysis = analysis
        self.counted = analysis.count(signature)
        self._causes = self.counted.causes
        self._amounts: dict[str, Amount] = {}

    def amount(self, name: str) -> Amount:
        if name not in self._amounts:
            self._amounts[name] = getattr(self, name)()
        return self._amounts[name]

    def figure(self, name: str) -> Reading:
        value, cause = self.amount(name)
        return Reading(value, self.certainty(name, value, cause))

    def certainty(self, name: str, value: int | None, cause: Cause | None) -> Certainty:
        causes = {*self._causes, cause} if cause else self._causes
        return FIGURES[name].certainty(value, causes, self.analysis.settings.convention)

    def flops(self) -> Amount:
        return Amount(self.analysis.settings.convention.flops(self.counted.run.cost))

    def macs(self) -> Amount:
        return Amount(self.counted.run.cost.macs)

    def other_ops(self) -> Amount:
        return Amount(self.counted.run.cost.other_ops)

    def params(self) -> Amount:
        return self._of_weights(self.parameters.elements, Kind.COMPILED in self.parameters.kinds)

    def weight_bytes(self) -> Amount:
        return self._of_weights(self.parameters.bytes, self.parameters.hides_bytes)

    def file_bytes(self) -> Amount:
        if self.counted.variant.has_grown:
            return Amount(None)
        return _part(self.analysis.stored.file_bytes, is_whole=not self.analysis.stored.is_linked)

    def peak_activation_bytes(self) -> Amount:
        return Amount(None if isinstance(self.liveness, Unknown) else self.liveness.peak)

    def arena_head_bytes(self) -> Amount:
        return Amount(self._firmware.arena_head(is_as_stored=self._has_its_stored_sizes))

    def arena_bytes(self) -> Amount:
        return Amount(self.micro.arena_bytes if self.analysis.settings.target else None)

    def state_bytes(self) -> Amount:
        return Amount(state_bytes(self.counted.run, self.analysis.rules))

    def moved_bytes(self) -> Amount:
        moved = self.counted.run.moved
        return _part(moved.bytes, is_whole=moved.is_whole)

    def prepared_bytes(self) -> Amount:
        prepared = prepared_by(self.counted.run, self.counted.variant.model, self.analysis.rules)
        return _part(prepared.bytes, is_whole=prepared.is_whole)

    def nonzero_macs(self) -> Amount:
        if not self.analysis.settings.zeros:
            return Amount(None)
        counts = [row.nonzero_macs for row in self.layout.rows]
        # The branch with the most FLOPs is counted, but another may have fewer zeros.
        is_whole = None not in counts and Cause.COSTLIEST_BRANCH not in self._causes
        return _part(sum(filter(None, counts)), is_whole=is_whole)

    def flops_per_second(self) -> Amount:
        return Amount(self.analysis.settings.per_second(self.amount("flops").value or 0))

    def _of_weights(self, value: int, is_hidden: bool) -> Amount:
        """An operator that tflops does not know may hold weights in its options."""
        if is_hidden:
            return Amount(value, Cause.HIDDEN_WEIGHTS)
        return _part(value, is_whole=Kind.OPAQUE not in self.parameters.kinds)

    @cached_property
    def parameters(self) -> Parameters:
        return self.counted.parameters

    @cached_property
    def liveness(self) -> Liveness | Unknown:
        is_compiled = Kind.COMPILED in self.parameters.kinds
        return liveness_of(self.counted.run, self.analysis.rules, is_compiled=is_compiled)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.counted, None if isinstance(self.liveness, Unknown) else self.liveness)

    @property
    def why_no_arena_head(self) -> str | None:
        return self._firmware.why_no_head(is_as_stored=self._has_its_stored_sizes)

    @property
    def _has_its_stored_sizes(self) -> bool:
        return not self._is_resized and has_fixed_sizes(self.counted.inputs)

    @cached_property
    def micro(self) -> Micro:
        return self._firmware.report(is_as_stored=not self._is_resized)

    @cached_property
    def _firmware(self) -> Firmware:
        firmware = self.counted.variant.firmware
        if not self.analysis.settings.rules:  # the user's rules prove nothing about the kernels
            firmware.learn_from(self.counted.run)
        return firmware

    @property
    def _is_resized(self) -> bool:
        """Whether it runs at other sizes than its graph states."""
        variant = self.counted.variant
        if variant.is_rescaled and variant.is_exportable:
            return bool(stale_tensors(self.counted.run))
        return not variant.is_exportable or any(each.resized for each in self.counted.inputs)
