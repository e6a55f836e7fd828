"""The statements of a generated program, each written as operators and as a numpy twin."""

from dataclasses import dataclass, field

import numpy as np
from flatbuffers import flexbuffers

WIDTH = 4
ROWS, SQUARE = (-1, WIDTH), (WIDTH, WIDTH)
# What a call hands on besides a table and a number, if the program has it.
HANDED_ON = {"weights": (SQUARE, "float32"), "handle": ((), "resource"), "list": ((), "variant")}


@dataclass
class Machine:
    """What the twin keeps while it runs."""

    variables: dict = field(default_factory=dict)
    macs: int = 0
    decisions: list = field(default_factory=list)  # of each branch and each test of a loop
    held: dict = field(default_factory=dict)  # the most bytes seen in each variable

    def decide(self, truth):
        self.decisions.append(bool(truth))
        return truth

    def access(self, name, value=None):
        self.variables[name] = self.variables[name] if value is None else value
        self.held[name] = max(self.held.get(name, 0), self.variables[name].nbytes)
        return self.variables[name]


class Block:
    """A subgraph and its twin. `tables` hold rows of floats, and `numbers` are int32 scalars."""

    def __init__(self, program, depth):
        self.program, self.draw, self.depth = program, program.draw, depth
        self.g = program.model.graph()
        self.tables, self.numbers, self.steps = [], [], []
        self.handed = {}  # a tensor for each kind in HANDED_ON
        self.composites = []

    def run(self, machine, *arguments):
        values = dict(zip(self.g.table.inputs, arguments, strict=True))
        for step in self.steps:
            step(values, machine)
        return [values[i] for i in self.g.table.outputs]

    def op(self, name, inputs, twin, shape=ROWS, dtype="float32", **options):
        output = self.g.op(name, inputs, shape, dtype, **options)

        def step(values, _):
            values[output] = np.asarray(twin(*(values[i] for i in inputs if i >= 0)), dtype)

        self.steps.append(step)
        return output

    def constant(self, value, dtype="int32"):
        tensor = self.g.constant(value, dtype)
        self.steps.append(lambda values, _: values.update({tensor: np.asarray(value, dtype)}))
        return tensor

    def arithmetic(self, name, twin, a, b, dtype="int32"):
        return self.op(name, [a, b], twin, (), dtype)

    def plus(self, number, amount):
        return self.arithmetic("ADD", np.add, number, self.constant(amount))

    def modulo(self, number, divisor):
        return self.arithmetic("FLOOR_MOD", np.mod, number, self.constant(divisor))

    def every(self, number, period):
        rest = self.constant(self.draw.randrange(period))
        return self.arithmetic("EQUAL", np.equal, self.modulo(number, period), rest, "bool")

    def vector(self, *numbers):
        return self.op(
            "PACK", numbers, lambda *n: n, (len(numbers),), "int32", valuesCount=len(numbers)
        )

    def clamped(self, x):
        x = self.op("MAXIMUM", [x, self.constant(-3, "float32")], np.maximum)
        return self.op("MINIMUM", [x, self.constant(3, "float32")], np.minimum)

    def rows(self, x, start=None, stop=None):
        ends = [self.vector(self.constant(0) if end is None else end) for end in (start, stop)]

        def twin(x, begin, end, _):
            return x[None if start is None else begin[0] : None if stop is None else end[0]]

        masks = {"beginMask": int(start is None), "endMask": int(stop is None)}
        return self.op("STRIDED_SLICE", [x, *ends, self.constant([1])], twin, **masks)

    def joined(self, a, b):
        return self.op("CONCATENATION", [a, b], lambda *parts: np.concatenate(parts), axis=0)

    def table(self):
        return self.draw.choice(self.tables[-3:])

    def number(self):
        return (
            self.draw.choice(self.numbers)
            if self.numbers
            else self.constant(self.draw.randrange(9))
        )

    def some_rows(self, count):
        values = [self.draw.choices((-1, 0, 1), k=WIDTH) for _ in range(count)]
        return self.constant(values, "float32")

    def square(self, dtype="float32"):
        values = [self.draw.choices((-1, 0, 1), k=WIDTH) for _ in range(WIDTH)]
        if dtype == "float32" or not self.program.keeps_float16:
            return self.constant(values, "float32")
        return self.op("DEQUANTIZE", [self.constant(values, dtype)], np.copy, SQUARE)

    def new_weights(self, stored=("float32", "float16")):
        source = self.draw.choice([*stored, *["variable"] * 2 * self.program.restores])
        if source != "variable":
            return self.square(source)
        is_handed = "handle" in self.handed and self.draw.random() < 0.7
        return self.value_of(self.handed["handle"] if is_handed else self.weights_handle(), SQUARE)

    def weights_handle(self):
        return self.handle(self.draw.choice(["first", "second"]))

    def value_of(self, handle, shape=None, dtype="float32"):
        """With a `shape`, LiteRT gives the variable's first elements."""
        value = self.g.tensor(shape or (), dtype, hasRank=bool(shape))
        self.g.connect("READ_VARIABLE", [handle], [value])

        def step(values, machine):
            held = machine.access(values[handle])
            values[value] = held[: shape[0]] if shape else held

        self.steps.append(step)
        return value

    def on_a_list(self, name, inputs, twin):
        output = self.g.op(name, inputs, (), "variant")
        self.steps.append(lambda values, _: values.update({output: twin(*map(values.get, inputs))}))
        self.handed["list"] = output

    # Statements. Each adds a table or a number.

    def dense(self):
        x = self.table()

        def count(values, machine):
            machine.macs += values[x].size * WIDTH

        self.steps.append(count)
        is_handed = "weights" in self.handed and self.draw.random() < 0.5
        weights = self.handed["weights"] if is_handed else self.new_weights()
        y = self.op(
            "FULLY_CONNECTED",
            [x, weights, -1],
            lambda x, w: x @ w.T,
            keepNumDims=False,
        )
        self.tables.append(self.clamped(y))

    def grow(self):
        self.tables.append(self.joined(self.table(), self.some_rows(self.draw.randint(1, 2))))

    def grow_now_and_then(self):
        due = self.every(self.number(), self.draw.choice([3, 7, 10]))
        count = self.op("CAST", [due], lambda flag: flag, (), "int32")
        self.tables.append(self.joined(self.table(), self.rows(self.some_rows(1), stop=count)))

    def shrink(self):
        cut = self.constant(self.draw.choice([1, 2, -1, -3, 5, 16_000]))
        ends = self.draw.choice([(cut, None), (None, cut)])
        self.tables.append(self.rows(self.table(), *ends))

    def window(self):
        start = self.number()
        ends = self.draw.choice([(start, self.plus(start, 2)), (None, start), (start, None)])
        self.tables.append(self.rows(self.table(), *ends))

    def pool(self):
        x = self.joined(self.table(), self.some_rows(1))  # LiteRT's sum of nothing is not set
        total = self.op(
            "SUM", [x, self.constant([0])], lambda x, _: x.sum(0, keepdims=True), keepDims=True
        )
        self.tables.append(self.clamped(total))

    def fill(self):
        shape = self.vector(self.modulo(self.number(), 6), self.constant(WIDTH))
        self.tables.append(self.op("FILL", [shape, self.constant(1, "float32")], np.full))

    def length(self):
        shape = self.op("SHAPE", [self.table()], np.shape, (2,), "int32", outType=2)
        self.numbers.append(
            self.op("GATHER", [shape, self.constant(0)], np.take, (), "int32", axis=0)
        )

    def compute(self):
        name, twin = self.draw.choice([("ADD", np.add), ("SUB", np.subtract), ("MUL", np.multiply)])
        other = self.constant(self.draw.randint(-1, 2)) if name == "MUL" else self.number()
        result = self.arithmetic(name, twin, self.number(), other)
        self.numbers.append(
            self.modulo(result, 1009)
            if name == "MUL" or self.draw.random() < 0.5
            else self.plus(self.number(), 3)
        )

    def select(self):
        x = self.table()
        column = self.op("GATHER", [x, self.constant(0)], lambda x, _: x[:, 0], (-1,), axis=1)
        mask = self.op("GREATER", [column, self.constant(0, "float32")], np.greater, (-1,), "bool")
        places = self.op("WHERE", [mask], np.argwhere, (-1, 1), "int64")
        flat = self.op("RESHAPE", [places, self.constant([-1])], np.reshape, (-1,), "int64")
        self.tables.append(self.op("GATHER", [x, flat], lambda x, i: x[i], axis=0))

    def measure(self):
        x = self.joined(self.table(), self.some_rows(1))
        total = self.op("SUM", [x, self.constant([0, 1])], lambda x, _: x.sum(), (), keepDims=False)
        self.numbers.append(self.modulo(self.op("CAST", [total], lambda n: n, (), "int32"), 7))

    def write(self, name=None, value=None):
        name = name or self.draw.choice(["table", "number"])
        if value is None:
            value = (
                self.rows(self.table(), stop=self.constant(9))
                if name == "table"
                else self.modulo(self.number(), 11)
            )
        self.g.connect("ASSIGN_VARIABLE", [self.handle(name), value], [])
        self.steps.append(lambda values, machine: machine.access(name, values[value]))

    def read(self):
        name = self.draw.choice(["table", "number"])
        value = self.value_of(self.handle(name), dtype="float32" if name == "table" else "int32")
        if name == "table":
            self.tables.append(self.clamped(value))
        else:
            self.numbers.append(self.plus(value, 0))

    def read_a_part(self):
        self.tables.append(self.clamped(self.value_of(self.handle("long"), (2, WIDTH))))

    def handle(self, name):
        handle = self.g.op("VAR_HANDLE", [], (), "resource", sharedName=name, container="")
        self.steps.append(lambda values, _: values.update({handle: name}))
        return handle

    def push(self):
        self.pool()
        row = self.op("RESHAPE", [self.tables[-1], self.constant([WIDTH])], np.reshape, (WIDTH,))
        self.on_a_list("TensorListPushBack", [self.handed["list"], row], lambda old, x: (*old, x))

    def stack(self):
        inputs = [self.handed["list"], self.constant([WIDTH])]
        stacked = self.op("TensorListStack", inputs, lambda rows, _: np.reshape(rows, ROWS))
        self.tables.append(stacked)

    def composite(self):
        """Sometimes one that is called already, so that its subgraph has two callers."""
        if not self.composites or self.draw.random() < 0.5:
            self.composites.append(self.callee())
            self.composites[-1].finish(swaps_weights=True)
        inner = self.composites[-1]
        inputs, outputs = [self.table(), self.number(), *self.arguments()], self.results()
        options = {"name": "my.block", "decompositionSubgraphIndex": inner.g.index}
        options["compositeAttributes"] = list(flexbuffers.Dumps({}))
        self.g.connect("STABLEHLO_COMPOSITE", inputs, outputs, **options)

        def step(values, machine):
            results = inner.run(machine, *(values[i] for i in inputs))
            values.update(zip(outputs, results, strict=True))

        self.steps.append(step)

    def branch(self):
        if on_data := self.program.reads_data and self.draw.random() < 0.6:
            self.measure()
            self.numbers = self.numbers[-1:]
        condition = self.every(self.number(), self.draw.choice([2, 3, 10]))
        if self.draw.random() < 0.4:
            limit = self.constant(self.draw.choice([2, 6, 25]))
            condition = self.arithmetic("LESS", np.less, self.number(), limit, "bool")
        then, otherwise = self.callee(), self.callee()
        for block in (then, otherwise):
            block.finish(pooled=on_data, swaps_weights=True)
        inputs, outputs = [self.table(), self.number(), *self.arguments()], self.results()
        self.g.connect(
            "IF",
            [condition, *inputs],
            outputs,
            thenSubgraphIndex=then.g.index,
            elseSubgraphIndex=otherwise.g.index,
        )

        def step(values, machine):
            chosen = then if machine.decide(values[condition]) else otherwise
            values.update(
                zip(outputs, chosen.run(machine, *(values[i] for i in inputs)), strict=True)
            )

        self.steps.append(step)

    def loop(self):
        """`for (i = start; i < bound; i += stride)`, or the same downwards."""
        stride, length = (
            self.draw.choice([1, 1, 2, -1]),
            self.draw.choice([0, 3, 12, 30, 45] if not self.depth else [1, 3, 11]),
        )
        test, body = self.callee(counters=2), self.callee(counters=2)
        name, twin = ("LESS", np.less) if stride > 0 else ("GREATER", np.greater)
        goes_on = test.arithmetic(name, twin, *test.numbers[1:], "bool")
        test.g.returns(test.unless_finished(goes_on) if self.program.generates else goes_on)
        counter, limit = body.numbers[1:]
        swells_with = counter if self.draw.random() < 0.3 else None
        body.finish(lambda: [body.plus(counter, stride), body.plus(limit, 0)], swells_with)
        start = self.constant(self.draw.choice([0, 0, 1, 5]))
        span = self.modulo(self.number(), 13) if self.draw.random() < 0.3 else self.constant(length)
        bound = self.arithmetic(
            *(("ADD", np.add) if stride > 0 else ("SUB", np.subtract)), start, span
        )
        inputs = [
            self.clamped(self.table()),
            self.plus(self.number(), 0),
            *self.arguments(),
            self.plus(start, 0),
            bound,
        ]
        outputs = [*self.results(), self.g.tensor((), "int32"), self.g.tensor((), "int32")]
        self.g.connect(
            "WHILE", inputs, outputs, condSubgraphIndex=test.g.index, bodySubgraphIndex=body.g.index
        )

        def step(values, machine):
            state = [values[i] for i in inputs]
            while machine.decide(test.run(machine, *state)[0]):
                state = body.run(machine, *state)
            values.update(zip(outputs, state, strict=True))

        self.steps.append(step)
        self.numbers.append(outputs[-2])

    def unless_finished(self, goes_on):
        """As in a loop that generates tokens. The data never end it, but the file cannot say so."""
        x = self.joined(self.table(), self.some_rows(2))
        total = self.op("SUM", [x, self.constant([0, 1])], lambda x, _: x.sum(), (), keepDims=False)
        is_open = self.arithmetic(
            "GREATER", np.greater, total, self.constant(-1e9, "float32"), "bool"
        )
        return self.arithmetic("LOGICAL_AND", np.logical_and, goes_on, is_open, "bool")

    def callee(self, counters=0):
        block = Block(self.program, self.depth + 1)
        block.tables.append(block.g.input(ROWS))
        block.numbers.append(block.g.input((), "int32"))
        block.handed = {kind: block.g.input(*HANDED_ON[kind]) for kind in self.handed}
        block.numbers += [block.g.input((), "int32") for _ in range(counters)]
        return block

    def arguments(self):
        """Only the main block brings in new ones, so a loop's body returns what it was given."""
        if not self.depth and "weights" in self.handed and self.draw.random() < 0.5:
            self.handed["weights"] = self.new_weights()
        if not self.depth and "handle" in self.handed:
            self.handed["handle"] = self.weights_handle()
        return list(self.handed.values())

    def results(self):
        self.tables.append(self.g.tensor(ROWS))
        self.numbers.append(self.g.tensor((), "int32"))
        self.handed = {kind: self.g.tensor(*HANDED_ON[kind]) for kind in self.handed}
        return [self.tables[-1], self.numbers[-1], *self.handed.values()]

    def fill_with(self, count):
        for statement in self.draw.choices(self.program.statements(self.depth), k=count):
            getattr(self, statement)()

    def swollen(self, counter):
        """Many rows in one early iteration. Only the loop's carry is ever that large."""
        square = self.arithmetic("MUL", np.multiply, counter, counter)
        is_due = self.arithmetic("EQUAL", np.equal, square, self.constant(1), "bool")
        due = self.op("CAST", [is_due], lambda flag: flag, (), "int32")
        rows = self.plus(self.arithmetic("MUL", np.multiply, due, self.constant(300)), 1)
        self.pool()
        return self.op("TILE", [self.tables[-1], self.vector(rows, self.constant(1))], np.tile)

    def finish(self, counters=list, swells_with=None, pooled=False, swaps_weights=False):
        if swells_with is not None:
            self.tables = [self.rows(self.tables[0], stop=self.constant(2))]
        self.fill_with(self.draw.randint(1, 3))
        if pooled:  # so that both branches return one row, and the count can go on
            self.pool()
            self.tables = self.tables[-1:]
        table = self.draw.choice([self.tables[0], self.tables[-1], self.tables[-1]])
        if (
            swaps_weights
            and self.depth == 1
            and "weights" in self.handed
            and self.draw.random() < 0.3
        ):
            # LiteRT returns a dequantized constant from a subgraph only in the first inference.
            self.handed["weights"] = self.new_weights(stored=["float32"])
        number = self.plus(self.number(), self.draw.randrange(2))
        table = self.clamped(table) if swells_with is None else self.swollen(swells_with)
        self.g.returns(table, number, *self.handed.values(), *counters())
