"""Which constants are parameters, and which operator uses each first."""

from collections.abc import Hashable, Mapping
from functools import cache, cached_property, partial

from tflops.base.graph import Model
from tflops.count.walk.handles import Variable
from tflops.measure.parameters.found import Parameters
from tflops.measure.parameters.search import Search
from tflops.measure.parameters.variables import add_variables, initializers_of, trained_variables
from tflops.ops import RuleTable


class ParameterSearch:
    """Finds the parameters of each entry point of a model, once."""

    def __init__(self, model: Model, rules: RuleTable, masks: Mapping[Hashable, int]) -> None:
        self._model = model
        self._masks = masks
        self._rules = rules
        self._initializers = cache(partial(initializers_of, model, rules))
        self._found: dict[int, Parameters] = {}

    def of(self, entry: int) -> Parameters:
        if entry not in self._found:
            search = Search(self._model, self._rules, entry)
            search.uses(entry, {}, depth=0)
            if search.initializers:
                initializers = self._initializers(tuple(sorted(search.initializers)))
                add_variables(search, initializers, self._trained)
            masks = {
                key: size for key, size in self._masks.items() if search.weights.pop(key, None)
            }
            self._found[entry] = Parameters(
                search.weights, search.callers, frozenset(search.kinds), masks, search.hides_bytes
            )
        return self._found[entry]

    @cached_property
    def _trained(self) -> set[Variable]:
        return trained_variables(self._model, self._rules)
