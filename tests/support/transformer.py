"""A small language model in the layout of litert-torch's exports, and its closed forms.

Run as a script, this writes `fixtures/language.tflite`.
"""

from dataclasses import dataclass

from ai_edge_litert import schema_py_generated as schema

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

    def macs(self, tokens, context=None, head=False):
        projections = 4 * self.width**2 + 2 * self.width * self.hidden
        attention = 2 * (context or self.context) * self.width
        return tokens * (
            self.layers * (projections + attention) + head * self.width * self.vocabulary
        )

    @property
    def params(self):
        """Of the decode signature."""
        tables = (1 if self.tied else 2) * self.vocabulary * self.width
        return self.layers * (4 * self.width**2 + 2 * self.width * self.hidden) + tables

    def cache_bytes(self, context=None):
        return self.layers * 2 * (context or self.context) * self.width * 4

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
        shape[axis] = self.sizes.context
        inputs = [self.input(name, shape), rows, self.g.constant([0] * 4)]
        self.outputs[name] = self.g.op("DYNAMIC_UPDATE_SLICE", inputs, shape)
        return self.outputs[name]

    def attention(self, *inputs):
        inner, sizes = self.g.model.graph(), self.sizes
        q, k, v, mask = (inner.input(self.g.shape_of(each)) for each in inputs)
        shape = (1, sizes.heads, self.tokens, sizes.context)
        scores = inner.like("ADD", inner.op("BATCH_MATMUL", [q, k], shape, adjY=True), mask)
        flat = (sizes.heads, self.tokens, sizes.context)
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
        mixed = self.attention(
            q, self.cached(f"kv_cache_k_{i}", k, 2), self.cached(f"kv_cache_v_{i}", v, 3), mask
        )
        x = self.linear(self.reshaped(mixed, 1, self.tokens, width), f"{at}Linear_o", width)
        up = self.reshaped(
            self.linear(x, f"{at}Linear_up", self.sizes.hidden), 1, self.tokens, self.sizes.hidden
        )
        return self.linear(up, f"{at}Linear_down", width)

    def add(self, name):
        g, sizes = self.g, self.sizes
        ids = self.input("tokens", (1, self.tokens), "int32")
        mask = self.mask(self.input("input_pos", (self.tokens,), "int32"))
        table = self.weights("embedding", sizes.vocabulary, sizes.width)
        x = g.op("GATHER", [table, ids], (1, self.tokens, sizes.width), axis=0)
        for i in range(sizes.layers):
            x = self.layer(i, x, mask)
        if name == "decode":
            head = table if sizes.tied else self.weights("head", sizes.vocabulary, sizes.width)
            self.outputs["logits"] = g.tensor((1, 1, sizes.vocabulary), name="decode_logits_output")
            g.connect("FULLY_CONNECTED", [x, head, -1], [self.outputs["logits"]], keepNumDims=True)
        g.returns(*self.outputs.values())
        g.model.signature(name, g, **self.inputs)
        g.model.table.signatureDefs[-1].outputs = list(map(_named, self.outputs.items()))


def _named(pair):
    entry = schema.TensorMapT()
    entry.name, entry.tensorIndex = pair
    return entry


if __name__ == "__main__":
    with open("fixtures/language.tflite", "wb") as file:
        file.write(Transformer(context=64, prefills=(16,), baked_mask=True).build())
