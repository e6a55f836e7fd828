"""The totals of one signature. A scan needs no more than this."""

from typing import NamedTuple

from tflops.analysis.arena import arena_head
from tflops.analysis.effort import Effort
from tflops.analysis.inputs import Port, sized_ports
from tflops.analysis.memory import Liveness, UnknownSize
from tflops.analysis.parameters import Parameters, parameters_of, sizes
from tflops.analysis.state import state_bytes
from tflops.analysis.trace import Run
from tflops.analysis.walk import Walker
from tflops.graph import Model, Signature, is_known
from tflops.ops.node import Operand
from tflops.report import Totals
from tflops.settings import Settings


class Count(NamedTuple):
    signature: Signature
    ports: list[Port]
    run: Run
    parameters: Parameters

    @property
    def complete(self) -> bool:
        return self.run.complete and all(is_known(port.shape) for port in self.ports)


class Measurement(NamedTuple):
    totals: Totals
    liveness: Liveness | None
    peak_reason: str | None
    arena_reason: str | None


class Meter:
    """Counts the signatures of one model, and shares the work that they have in common."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._effort = Effort(model)
        self._counts: dict[tuple[Signature, Settings], Count] = {}
        self._arena: tuple[int | None, str | None] | None = None

    def count(self, signature: Signature, settings: Settings) -> Count:
        if (signature, settings) not in self._counts:
            ports = sized_ports(self.model, signature, settings)
            resized = any(port.resized for port in ports)
            walker = Walker(self.model, settings, self._effort, resized)
            inputs = tuple(Operand(port.shape, port.tensor.dtype) for port in ports)
            run = walker.walk(signature.subgraph, inputs)
            parameters = parameters_of(self.model, signature.subgraph)
            self._counts[signature, settings] = Count(signature, ports, run, parameters)
        return self._counts[signature, settings]

    def measure(self, signature: Signature, settings: Settings) -> Measurement:
        count = self.count(signature, settings)
        try:
            liveness, peak_reason = Liveness(count.run), None
        except UnknownSize as why:
            liveness, peak_reason = None, str(why)
        arena, arena_reason = self._arena_for(count.ports)
        cost = count.run.cost
        totals = Totals(
            settings.convention.flops(cost),
            cost.macs,
            cost.other_ops,
            *sizes(count.parameters.weights.values()),
            self.model.file_bytes,
            liveness.peak if liveness else None,
            arena,
            state_bytes(count.run),
            count.complete,
        )
        return Measurement(totals, liveness, peak_reason, arena_reason)

    def _arena_for(self, ports: list[Port]) -> tuple[int | None, str | None]:
        if any(port.resized or not is_known(port.shape) for port in ports):
            return None, "it takes only the stored input size; convert the model at a fixed one"
        if self._arena is None:
            try:
                self._arena = arena_head(self.model), None
            except UnknownSize as why:
                self._arena = None, str(why)
        return self._arena
