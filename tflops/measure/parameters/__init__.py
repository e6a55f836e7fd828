"""Which constants are parameters, and which operator uses each first."""

from functools import cached_property

from tflops.count.variant import Variant
from tflops.count.walk.call_graph import Variable
from tflops.measure.parameters.found import Parameters
from tflops.measure.parameters.search import Search
from tflops.measure.parameters.variables import (
    Initializer,
    add_variables,
    initializers_of,
    trained_variables,
)


class ParameterSearch:
    """Finds the parameters of each entry point of a model, once."""

    def __init__(self, variant: Variant) -> None:
        self._model, self._rules, self._masks = variant.model, variant.rules, variant.masks
        self._initializers: dict[int, Initializer] = {}
        self._found: dict[int, Parameters] = {}

    def of(self, entry: int) -> Parameters:
        if entry not in self._found:
            search = Search(self._model, self._rules, entry)
            search.uses(entry, {}, depth=0)
            if search.initializers:
                new = search.initializers - self._initializers.keys()
                self._initializers |= initializers_of(self._model, self._rules, new)
                used = {index: self._initializers[index] for index in sorted(search.initializers)}
                add_variables(search, used, self._trained)
            masks = {key: n for key, n in self._masks().items() if search.weights.pop(key, None)}
            self._found[entry] = Parameters(
                search.weights, search.callers, frozenset(search.kinds), masks, search.hides_bytes
            )
        return self._found[entry]

    @cached_property
    def _trained(self) -> set[Variable]:
        return trained_variables(self._model, self._rules)
