"""The reader against the generated accessors, and the format's traps."""

import io
import zipfile
from itertools import product

import pytest
import tflite
from flatbuffers import flexbuffers

import tflops
from support import NAMES, fixture
from support.builder import graph, huge, mlp, node_def, packed, unpacked
from tflops.base.graph import BITS, Options
from tflops.reading.custom_options import read_custom_options
from tflops.reading.data import InMemory
from tflops.reading.model import read_model
from tflops.reading.operators import BUILTINS
from tflops.reading.options import interned
from tflops.sources.paged import Paged
from tflops.sources.remote.pages import RemotePages


def listed(vector):
    return () if isinstance(vector, int) else tuple(vector.tolist())


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_generated_accessors(name):
    data = fixture(name).read_bytes()
    ours, theirs = read_model(InMemory(data)), tflite.Model.GetRootAs(data)
    assert len(ours.subgraphs) == theirs.SubgraphsLength()
    for index, mine in enumerate(ours.subgraphs):
        other = theirs.Subgraphs(index)
        assert (mine.inputs, mine.outputs) == (
            listed(other.InputsAsNumpy()),
            listed(other.OutputsAsNumpy()),
        )
        assert (len(mine.tensors), len(mine.ops)) == (
            other.TensorsLength(),
            other.OperatorsLength(),
        )
        for tensor, expected in zip(mine.tensors, map(other.Tensors, range(10**6)), strict=False):
            buffer = theirs.Buffers(expected.Buffer())
            assert tensor.name == expected.Name().decode()
            assert tensor.shape == listed(expected.ShapeAsNumpy())
            assert (tensor.declared or ()) == (
                listed(expected.ShapeSignatureAsNumpy()) or tensor.shape
            )
            assert tensor.dtype == list(BITS)[expected.Type()]
            if not expected.Sparsity():
                size = tensor.constant.size if tensor.constant else 0
                assert size == (buffer.DataLength() or buffer.Size())
        for op, expected in zip(mine.ops, map(other.Operators, range(10**6)), strict=False):
            assert op.type == BUILTINS[theirs.OperatorCodes(expected.OpcodeIndex()).BuiltinCode()]
            assert op.inputs == listed(expected.InputsAsNumpy())
            assert op.outputs == listed(expected.OutputsAsNumpy())


@pytest.mark.parametrize("blank", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_opcode_field_is_enough(blank):
    table = unpacked(mlp(4, 8))
    setattr(table.operatorCodes[0], blank, 0)
    assert tflops.analyze(packed(table)).totals.macs == 32


def test_absent_tables():
    g = graph()
    g.op("ADD", [g.input((2, 3))] * 2, (2, 3))
    g.model.table.buffers = g.model.table.signatureDefs = None
    g.table.tensors[1].shape = g.table.tensors[1].name = None
    (row,) = tflops.analyze(g.build()).ops
    assert (row.name, row.outputs, row.other_ops) == ("", ((2, 3),), 6)


def test_a_layer_with_no_options_goes_by_its_stored_shape():
    g = graph()
    g.op("CONV_2D", [g.input((1, 4, 4, 3)), g.ones(5, 1, 1, 3)], (1, 2, 2, 5))
    assert tflops.analyze(g.build()).totals.macs == 20 * 3
    assert not tflops.analyze(g.build(), batch=2).totals.complete


def test_a_newer_type_is_counted_but_has_no_size():
    g = graph()
    g.like("RELU", g.input((4,), dtype=99))
    totals = tflops.analyze(g.build()).totals
    assert (totals.other_ops, totals.peak_activation_bytes) == (4, None)


def test_a_name_need_not_be_utf8():
    g = graph()
    g.dense(g.input((1, 2)), 2, name=b"caf\xe9")
    assert tflops.analyze(g.build()).ops[0].name == "caf\\xe9"


def test_a_model_that_ends_in_a_zip_is_a_model():
    labels = io.BytesIO()
    with zipfile.ZipFile(labels, "w") as archive:
        archive.writestr("other.tflite", mlp(2, 2))
    assert tflops.analyze(mlp(4, 8) + labels.getvalue()).totals.macs == 32


@pytest.mark.parametrize("name", ["cnn_int8", "cnn_outside", "branch"])
def test_every_truncation_that_loses_anything_is_refused(name):
    data = fixture(name).read_bytes()
    for end in range(0, len(data) - 64, 37):  # the last bytes can be padding
        with pytest.raises(tflops.TflopsError):
            tflops.analyze(data[:end])


@pytest.mark.parametrize("offset", [0, 3], ids=["aligned", "numbers across pages"])
@pytest.mark.parametrize("name", NAMES)
def test_a_model_reads_alike_a_page_at_a_time(name, offset):
    data = fixture(name).read_bytes()
    whole = bytes(offset) + data
    pages = RemotePages(lambda spans: [whole[start:end] for start, end in spans], len(whole))
    assert read_model(Paged(pages).part(offset, len(data))) == read_model(InMemory(data))


@pytest.mark.parametrize(
    ("op_type", "options"),
    [
        ("FlexMatMul", node_def("MatMul", {"transpose_a": 1})),
        ("Mix", flexbuffers.Dumps({"mode": "same", "taps": 5})),
    ],
    ids=["NodeDef", "map"],
)
def test_custom_options_with_any_one_byte_wrong_are_read_or_left_out(op_type, options):
    assert read_custom_options(op_type, bytes(options)).values
    for at, byte in product(range(len(options)), range(256)):
        damaged = bytes([*options[:at], byte, *options[at + 1 :]])
        assert isinstance(read_custom_options(op_type, damaged), Options)


def test_a_misaligned_table_is_refused():
    data = bytearray(mlp(4, 8))
    data[0] += 1  # the offset of the root
    with pytest.raises(tflops.TflopsError, match="not aligned"):
        tflops.analyze(data)


def test_weights_past_four_gigabytes():
    huge("huge.tflite", layers=5)
    totals = tflops.analyze("huge.tflite").totals
    assert (totals.macs, totals.weight_bytes) == (5 * 2**28, 5 * 2**30)


def test_equal_options_of_other_types_stay_apart():
    values = [interned((("flag", value),)).values["flag"] for value in (1, True, 1.0)]
    assert list(map(type, values)) == [int, bool, float]
