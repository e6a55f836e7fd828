"""Generate whole programs, and hold tflops to them: `python tests/programs.py [COUNT] [FIRST]`.

Each program is written twice: as a model, and as a numpy twin that counts MACs while it runs on
real data. LiteRT confirms that the two give the same outputs. The properties are:

- a complete count equals the twin's on every input, or is at least that if a costliest branch
  was noted;
- a program whose sizes and trip counts do not depend on the data is complete.

Each program follows from its seed alone. All numbers are small integers, so that both sides
round alike.
"""

import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field

import numpy as np

import tflops
from builder import Model
from runtimes import litert_outputs

WIDTH = 4
ROWS = (-1, WIDTH)
LONG_INPUT = 16_040


@dataclass
class Machine:
    """What the twin keeps while it runs."""

    variables: dict = field(default_factory=dict)
    macs: int = 0


class Block:
    """A subgraph and its twin. `tables` hold rows of floats, and `numbers` are int32 scalars."""

    def __init__(self, program, depth):
        self.program, self.draw, self.depth = program, program.draw, depth
        self.g = program.model.graph()
        self.tables, self.numbers, self.steps = [], [], []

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

    # Statements. Each adds a table or a number.

    def dense(self):
        x = self.table()

        def count(values, machine):
            machine.macs += values[x].size * WIDTH

        self.steps.append(count)
        y = self.op(
            "FULLY_CONNECTED",
            [x, self.some_rows(WIDTH), -1],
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
        self.steps.append(lambda values, machine: machine.variables.update({name: values[value]}))

    def read(self):
        name = self.draw.choice(["table", "number"])
        value = self.g.tensor((), "float32" if name == "table" else "int32", hasRank=False)
        self.g.connect("READ_VARIABLE", [self.handle(name)], [value])
        self.steps.append(lambda values, machine: values.update({value: machine.variables[name]}))
        if name == "table":
            self.tables.append(self.clamped(value))
        else:
            self.numbers.append(self.plus(value, 0))

    def handle(self, name):
        return self.g.op("VAR_HANDLE", [], (), "resource", sharedName=name, container="")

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
            block.finish(pooled=on_data)
        inputs, outputs = [self.table(), self.number()], self.results()
        self.g.connect(
            "IF",
            [condition, *inputs],
            outputs,
            thenSubgraphIndex=then.g.index,
            elseSubgraphIndex=otherwise.g.index,
        )

        def step(values, machine):
            chosen = then if values[condition] else otherwise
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
        test.g.returns(test.arithmetic(name, twin, *test.numbers[1:], "bool"))
        counter, limit = body.numbers[1:]
        body.finish(lambda: [body.plus(counter, stride), body.plus(limit, 0)])
        start = self.constant(self.draw.choice([0, 0, 1, 5]))
        span = self.modulo(self.number(), 13) if self.draw.random() < 0.3 else self.constant(length)
        bound = self.arithmetic(
            *(("ADD", np.add) if stride > 0 else ("SUB", np.subtract)), start, span
        )
        inputs = [
            self.clamped(self.table()),
            self.plus(self.number(), 0),
            self.plus(start, 0),
            bound,
        ]
        outputs = [*self.results(), self.g.tensor((), "int32"), self.g.tensor((), "int32")]
        self.g.connect(
            "WHILE", inputs, outputs, condSubgraphIndex=test.g.index, bodySubgraphIndex=body.g.index
        )

        def step(values, machine):
            state = [values[i] for i in inputs]
            while test.run(machine, *state)[0]:
                state = body.run(machine, *state)
            values.update(zip(outputs, state, strict=True))

        self.steps.append(step)
        self.numbers.append(outputs[2])

    def callee(self, counters=0):
        block = Block(self.program, self.depth + 1)
        block.tables.append(block.g.input(ROWS))
        block.numbers += [block.g.input((), "int32") for _ in range(1 + counters)]
        return block

    def results(self):
        self.tables.append(self.g.tensor(ROWS))
        self.numbers.append(self.g.tensor((), "int32"))
        return [self.tables[-1], self.numbers[-1]]

    def fill_with(self, count):
        for statement in self.draw.choices(self.program.statements(self.depth), k=count):
            getattr(self, statement)()

    def finish(self, counters=list, pooled=False):
        self.fill_with(self.draw.randint(1, 3))
        if pooled:  # so that both branches return one row, and the count can go on
            self.pool()
            self.tables = self.tables[-1:]
        table = self.draw.choice([self.tables[0], self.tables[-1], self.tables[-1]])
        self.g.returns(
            self.clamped(table), self.plus(self.number(), self.draw.randrange(2)), *counters()
        )


class Program:
    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.model = Model()
        self.reads_data, self.has_variables = draw.random() < 0.5, draw.random() < 0.25
        # The first size is the one to count at, if the user gives it.
        self.lengths = [draw.choice([1, 2, 7, 40]), draw.choice([3, 9, LONG_INPUT]), 1]
        self.input_form = draw.choice(["fixed", "fixed", "given", "open", "open batch"])
        self.main = main = Block(self, depth=0)
        x = main.g.input(self.input_shape(self.lengths[0] if self.input_form == "fixed" else -1))
        main.tables.append(main.op("RESHAPE", [x, main.constant(ROWS)], np.reshape))
        self.initializer = self.add_variables() if self.has_variables else None
        main.fill_with(draw.randint(2, 5))
        main.tables = main.tables[-1:]
        main.dense()
        main.g.returns(main.tables[-1], main.plus(main.number(), 0))

    def add_variables(self):
        initializer = Block(self, depth=1)
        initializer.write("table", initializer.some_rows(2))
        initializer.write("number", initializer.constant(3))
        initializer.g.returns()
        self.main.g.connect("CALL_ONCE", [], [], initSubgraphIndex=initializer.g.index)
        if not self.reads_data:  # what an earlier inference left would be data too
            self.main.write("table")
            self.main.write("number")
        return initializer

    def statements(self, depth):
        chosen = ["dense", "dense", "grow", "grow_now_and_then", "shrink", "window", "pool", "fill"]
        chosen += ["length", "compute"]
        chosen += ["loop", "loop", "branch"] * (2 - depth)
        chosen += ["select", "measure"] if self.reads_data else []
        return chosen + (["read", "write"] * 2 if self.has_variables else [])

    def input_shape(self, length):
        return (length, WIDTH) if self.input_form == "open batch" else (1, length, WIDTH)

    @property
    def keywords(self):
        shape = self.input_shape(self.lengths[0])
        return {"input_shapes": shape} if self.input_form == "given" else {}

    @property
    def must_be_complete(self):
        return not self.reads_data and self.input_form in ("fixed", "given")

    def inputs(self):
        """Three that the count speaks of. With no flag, an open batch is counted at 1."""
        lengths = {"open": self.lengths, "open batch": [1] * 3}.get(
            self.input_form, self.lengths[:1] * 3
        )
        source = np.random.default_rng(self.draw.randrange(2**32))
        return [
            source.integers(low, 3, self.input_shape(n)).astype("float32")
            for n, low in zip(lengths, (-3, 1, -1), strict=True)
        ]

    def run(self, inputs):
        """The twin's outputs and MACs, for one inference after another."""
        machine = Machine()
        if self.initializer:
            self.initializer.run(machine)
        for x in inputs:
            machine.macs = 0
            yield self.main.run(machine, x), machine.macs


def confirmation(model, inputs, expected):
    try:
        seen = litert_outputs(model, inputs)
    except (RuntimeError, ValueError, BrokenProcessPool):
        return "refused by LiteRT"
    pairs = (pair for runs in zip(seen, expected, strict=True) for pair in zip(*runs, strict=True))
    agree = all(a.size == b.size and np.array_equal(a.ravel(), b.ravel()) for a, b in pairs)
    return "confirmed by LiteRT" if agree else "unlike in LiteRT"


def trial(seed):
    """What became of a program, and what is wrong with its count, if anything."""
    program = Program(seed)
    model, inputs = program.model.build(), program.inputs()
    outputs, counts = zip(*program.run(inputs), strict=True)
    report = tflops.analyze(model, **program.keywords)
    macs, is_complete = report.totals.macs, report.totals.complete
    is_bound = "costliest-branch" in [note.code for note in report.notes]
    fault = None
    if is_complete and (macs < max(counts) if is_bound else {macs} != set(counts)):
        fault = f"wrong: tflops counts {macs}, and the twin {counts}"
    elif program.must_be_complete and (is_bound or not is_complete):
        fault = f"needlessly unsure: {[note.message for note in report.notes]}"
    outcome = "incomplete" if not is_complete else "bounded" if is_bound else "exact"
    return outcome, confirmation(model, inputs, outputs), fault and f"seed {seed}: {fault}"


def main(count=20_000, first=0):
    with ProcessPoolExecutor() as pool:
        outcomes, confirmations, faults = zip(
            *pool.map(trial, range(first, first + count), chunksize=25), strict=True
        )
    faults = [fault for fault in faults if fault]
    unlike = [first + i for i, found in enumerate(confirmations) if found.startswith("unlike")]
    print(*faults, *(f"seed {seed}: unlike in LiteRT" for seed in unlike), sep="\n")
    print(dict(Counter(outcomes + confirmations)))
    print(f"{count} programs, {len(faults)} faults")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
