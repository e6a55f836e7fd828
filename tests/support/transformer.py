"""A small language model in the layout of litert-torch's exports, and its closed forms.

Run as a script, this writes `fixtures/language.tflite`.
"""

from dataclasses import dataclass

from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from support.builder import Model


@dataclass(frozen=True)
class Transformer:
    context: int = 48
    prefills: tuple = (8,)
    layers: int = 2
    width: int = 16
    heads: int = 2
    hidden: int = 48  # as long as the context, so that replacing a size by its value goes wrong
    vocabulary: int = 40
    baked_mask: bool = False
    tied: bool = False
    history: int = 0  # the first layer keeps this many steps and a recurrent state, and no keys
    window: int = 0  # the first layer keeps its keys and values in a ring of this length
    experts: int = 0  # in place of each feed-forward block; a token takes two
    expert_type: str = "fp32"
    adapter: int = 0  # the rank of one that comes as an input, for each output projection
    appends: bool = False  # the cache is in Optimum's form
    has_names: bool = True
    looped_rows: int = 0  # a loop adds this many rows of a table of 32 to each token, one by one

    def spans(self, context):
        """What the attention of each layer spans."""
        first = [] if self.history else [self.window or context or self.context]
        return first + [context or self.context] * (self.layers - 1)

    def macs(self, tokens, context=None, head=False):
        feed_forward = (6 if self.experts else 2) * self.width * self.hidden
        layer = 4 * self.width**2 + feed_forward + 2 * self.adapter * self.width
        attention = 2 * sum(self.spans(context)) * self.width
        recurrence = 3 * self.width**2 // self.heads if self.history else 0
        ring = 2 * self.window * self.width  # a product puts the new rows in their places
        head *= self.width * self.vocabulary
        return tokens * (self.layers * layer + attention + recurrence + ring + head)

    @property
    def params(self):
        """Of the decode signature."""
        tables = (1 if self.tied else 2) * self.vocabulary * self.width
        feed_forward = (3 * self.experts or 2) * self.width * self.hidden
        return self.layers * (4 * self.width**2 + feed_forward) + tables

    @property
    def fixed_bytes(self):
        state = self.history * self.width + self.width**2 // self.heads if self.history else 0
        return 4 * (state + 2 * self.window * self.width)

    def cache_bytes(self, context=None):
        growing = self.layers - bool(self.history or self.window)
        return (
            growing * 2 * ((context or self.context) - self.appends) * self.width * 4
            + self.fixed_bytes
        )

    def build(self):
        model, buffers = Model(), {}
        graphs = {f"prefill_{tokens}": (model.graph(), tokens) for tokens in self.prefills}
        for name, (g, tokens) in (graphs | {"decode": (model.graph(), 1)}).items():
            _Signature(self, g, tokens, buffers).add(name)
        return model.build()


class _Signature:
    def __init__(self, sizes, g, tokens, buffers):
        self.sizes, self.g, self.tokens, self.buffers = sizes, g, tokens, buffers
        self.inputs, self.outputs = {}, {}

    def input(self, name, shape, dtype="float32"):
        self.inputs[name] = self.g.input(shape, dtype)
        return self.inputs[name]

    def weights(self, key, *shape):
        """Signatures share their buffers."""
        if key not in self.buffers:
            self.buffers[key] = self.g.table.tensors[self.g.ones(*shape)].buffer
        return self.g.tensor(shape, buffer=self.buffers[key])

    def linear(self, x, path, units, fused_with=()):
        *rows, inner = self.g.shape_of(x)
        name = ";;".join(f"pkg.Net/pkg.Body_body/{each}" for each in (*fused_with, path)) + ";1"
        output = self.g.tensor((*rows, units), name=name)
        self.g.connect(
            "FULLY_CONNECTED", [x, self.weights(path, units, inner), -1], [output], keepNumDims=True
        )
        return output

    def reshaped(self, x, *shape):
        return self.g.op("RESHAPE", [x, self.g.constant(shape)], shape)

    def by_head(self, x, order):
        split = (1, self.tokens, self.sizes.heads, self.sizes.width // self.sizes.heads)
        inputs = [self.reshaped(x, *split), self.g.constant(order)]
        return self.g.op("TRANSPOSE", inputs, [split[axis] for axis in order])

    def mask(self, positions):
        context = self.sizes.context
        if not self.sizes.baked_mask:
            return self.input("mask", (1, 1, self.tokens, context))
        rows = self.g.op(
            "RESHAPE", [positions, self.g.constant([self.tokens, 1])], (self.tokens, 1), "int32"
        )
        table = self.weights("mask", context, 1, 1, context)
        picked = self.g.op("GATHER_ND", [table, rows], (self.tokens, 1, 1, context))
        return self.reshaped(picked, 1, 1, self.tokens, context)

    def cached(self, name, rows, axis):
        shape = list(self.g.shape_of(rows))
        if self.sizes.appends:
            shape[axis] = self.sizes.context - self.tokens
            past = self.input(name.replace("kv_cache", "past_key_values"), shape)
            shape[axis] = self.sizes.context
            present = self.g.op("CONCATENATION", [past, rows], shape, axis=axis)
            return self.outputs.setdefault(name.replace("kv_cache", "present"), present)
        shape[axis] = self.sizes.context
        inputs = [self.input(name, shape), rows, self.g.constant([0] * 4)]
        self.outputs[name] = self.g.op("DYNAMIC_UPDATE_SLICE", inputs, shape)
        return self.outputs[name]

    def ring(self, name, rows, axis):
        g, window, shape = self.g, self.sizes.window, list(self.g.shape_of(rows))
        shape[axis] = window
        hot = [self.inputs["input_pos"], g.constant(window), g.constant(1), g.constant(0)]
        places = g.op(
            "CAST",
            [g.op("ONE_HOT", hot, (self.tokens, window), "int32", axis=-1)],
            (self.tokens, window),
        )
        factors = [places, rows] if axis == 2 else [rows, places]
        placed = g.op("BATCH_MATMUL", factors, shape, adjX=axis == 2)
        is_new = g.ones(*(window if at == axis else 1 for at in range(4)), dtype="bool")
        self.outputs[name] = g.op("SELECT_V2", [is_new, placed, self.input(name, shape)], shape)
        return self.outputs[name]

    def recurrence(self, q, k, v):
        g, sizes, depth = self.g, self.sizes, self.sizes.width // self.sizes.heads
        kept = (1, sizes.history, sizes.width)
        steps = [self.input("kv_cache_c_0", kept), self.reshaped(q, 1, self.tokens, sizes.width)]
        joined = g.op("CONCATENATION", steps, (1, sizes.history + self.tokens, sizes.width), axis=1)
        last = [joined, g.constant([0, self.tokens, 0]), g.constant(kept)]
        self.outputs["kv_cache_c_0"] = g.op("SLICE", last, kept)
        state = self.input("kv_cache_r_0", (1, sizes.heads, depth, depth))
        gate = g.op("SUM", [k, g.constant([3])], (1, sizes.heads, self.tokens))
        inputs = [q, k, self.reshaped(v, *g.shape_of(q)), gate, gate, state]
        outputs = [g.tensor(g.shape_of(each)) for each in (q, state)]
        mixed, self.outputs["kv_cache_r_0"] = g.connect("gated_delta_update", inputs, outputs)
        return mixed

    def mixture(self, i, x):
        g, sizes = self.g, self.sizes
        options = {
            "num_experts": sizes.experts,
            "num_active_experts": 2,
            "hidden_dim": sizes.hidden,
        }
        shape, weights = (sizes.hidden, sizes.experts, 1, sizes.width), []
        for name in ("gate", "up", "down"):
            if sizes.expert_type == "int4":
                weights += [g.ones(*shape[:3], sizes.width // 2, dtype="int8"), g.ones(*shape[:2])]
            else:
                weights.append(self.weights(f"{i}{name}", *shape))
        routing = [g.tensor((1, self.tokens, 2), dtype) for dtype in ("float32", "int32")]
        g.connect("TOPK_V2", [x, g.constant(2)], routing)
        options = flexbuffers.Dumps(options | {"weight_type": sizes.expert_type})
        return g.like("moe", x, *routing, *weights, custom=options)

    def attention(self, *inputs):
        inner, sizes = self.g.model.graph(), self.sizes
        q, k, v, mask = (inner.input(self.g.shape_of(each)) for each in inputs)
        shape = (1, sizes.heads, self.tokens, span := inner.shape_of(k)[2])
        scores = inner.like("ADD", inner.op("BATCH_MATMUL", [q, k], shape, adjY=True), mask)
        flat = (sizes.heads, self.tokens, span)
        weights = inner.like("SOFTMAX", inner.op("RESHAPE", [scores, inner.constant(flat)], flat))
        inner.op("BATCH_MATMUL", [weights, v], inner.shape_of(q), adjY=True)
        return self.g.like(
            "STABLEHLO_COMPOSITE", *inputs, name="odml.sdpa", decompositionSubgraphIndex=inner.index
        )

    def layer(self, i, x, mask):
        width, at = self.sizes.width, f"pkg.Layer_{i}/pkg."
        q_path, norm = f"{at}Linear_q", f"{at}LayerNorm_norm"
        q = self.by_head(self.linear(x, q_path, width, [norm]), (0, 2, 1, 3))
        k = self.by_head(self.linear(x, f"{at}Linear_k", width, [norm, q_path]), (0, 2, 1, 3))
        v = self.by_head(self.linear(x, f"{at}Linear_v", width, [q_path]), (0, 2, 3, 1))
        keep = self.cached
        if self.sizes.window and i == 0:
            keep, mask = self.ring, self.input("local_mask", (1, 1, self.tokens, self.sizes.window))
        if self.sizes.history and i == 0:
            mixed = self.recurrence(q, k, v)
        else:
            mixed = self.attention(
                q, keep(f"kv_cache_k_{i}", k, 2), keep(f"kv_cache_v_{i}", v, 3), mask
            )
        x = self.linear(self.reshaped(mixed, 1, self.tokens, width), f"{at}Linear_o", width)
        if rank := self.sizes.adapter:
            low = self.g.op(
                "BATCH_MATMUL",
                [x, self.input(f"lora_a_{i}", (width, rank))],
                (1, self.tokens, rank),
            )
            x = self.g.op(
                "BATCH_MATMUL",
                [low, self.input(f"lora_b_{i}", (rank, width))],
                (1, self.tokens, width),
            )
        if self.sizes.experts:
            return self.mixture(i, x)
        up = self.reshaped(
            self.linear(x, f"{at}Linear_up", self.sizes.hidden), 1, self.tokens, self.sizes.hidden
        )
        return self.linear(up, f"{at}Linear_down", width)

    def looped_lookups(self, x):
        g, shape = self.g, self.g.shape_of(x)
        condition, body = g.model.graph(), g.model.graph()
        (i, _), (j, y) = ((e.input((), "int32"), e.input(shape)) for e in (condition, body))
        condition.op("LESS", [i, condition.constant(self.sizes.looped_rows)], dtype="bool")
        row = body.op("GATHER", [body.ones(32, shape[-1]), j], shape[-1:], axis=0)
        body.returns(body.like("ADD", j, body.constant(1)), body.like("ADD", y, row))
        outputs = [g.tensor((), "int32"), g.tensor(shape)]
        subgraphs = {"condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}
        return g.connect("WHILE", [g.constant(0), x], outputs, **subgraphs)[1]

    def add(self, name):
        g, sizes = self.g, self.sizes
        ids = self.input("tokens", (1, self.tokens), "int32")
        mask = self.mask(self.input("input_pos", (self.tokens,), "int32"))
        table = self.weights("embedding", sizes.vocabulary, sizes.width)
        x = g.op("GATHER", [table, ids], (1, self.tokens, sizes.width), axis=0)
        if sizes.looped_rows:
            x = self.looped_lookups(x)
        for i in range(sizes.layers):
            x = self.layer(i, x, mask)
        if name == "decode":
            head = table if sizes.tied else self.weights("head", sizes.vocabulary, sizes.width)
            self.outputs["logits"] = g.tensor((1, 1, sizes.vocabulary), name="decode_logits_output")
            g.connect("FULLY_CONNECTED", [x, head, -1], [self.outputs["logits"]], keepNumDims=True)
        g.returns(*self.outputs.values())
        if not sizes.has_names:
            self.inputs = {f"args_{i}": each for i, each in enumerate(self.inputs.values())}
            self.outputs = {f"output_{i}": each for i, each in enumerate(self.outputs.values())}
            g.table.tensors[g.table.outputs[-1]].name = f"{name}_output_0_output"
        g.model.signature(name, g, **self.inputs)
        g.model.table.signatureDefs[-1].outputs = list(map(_named, self.outputs.items()))


def _named(pair):
    entry = schema.TensorMapT()
    entry.name, entry.tensorIndex = pair
    return entry


if __name__ == "__main__":
    with open("fixtures/language.tflite", "wb") as file:
        file.write(Transformer(context=64, prefills=(16,), baked_mask=True).build())
