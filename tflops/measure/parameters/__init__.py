"""Find which constants are parameters, and which operator uses each of them first.

A constant is a parameter if its values reach arithmetic. A reshape's target shape is not one, and
neither is an attention mask. `search` finds the stored weights, `variables` adds the weights in
resource variables, and `records` has the result.
"""

from functools import cached_property

from tflops.count.variant import Variant
from tflops.count.walk.call_graph import Variable
from tflops.measure.parameters.records import Parameters
from tflops.measure.parameters.search import BackwardSearch
from tflops.measure.parameters.variables import (
    Initializer,
    add_variables,
    initializers_of,
    trained_variables,
)


class ParameterSearch:
    """Finds the parameters of each entry subgraph of a model, and remembers them."""

    def __init__(self, variant: Variant) -> None:
        self._model = variant.model
        self._rules = variant.rules
        self._masks = variant.masks
        self._initializers: dict[int, Initializer] = {}
        self._found: dict[int, Parameters] = {}

    def of(self, entry: int) -> Parameters:
        """Return the parameters that an inference from this entry subgraph can use."""
        if entry not in self._found:
            search = BackwardSearch(self._model, self._rules, entry)
            search.search_subgraph(entry, {}, depth=0)
            if search.initializers:
                new = search.initializers - self._initializers.keys()
                self._initializers |= initializers_of(self._model, self._rules, new)
                used = {index: self._initializers[index] for index in sorted(search.initializers)}
                add_variables(search, used, self._trained)
            masks = {key: mask for key, mask in self._masks().items() if key in search.weights}
            for key in masks:
                del search.weights[key]
            self._found[entry] = Parameters(
                search.weights,
                search.callers,
                frozenset(search.kinds),
                masks,
                search.has_hidden_weights,
            )
        return self._found[entry]

    @cached_property
    def _trained(self) -> set[Variable]:
        return trained_variables(self._model, self._rules)
