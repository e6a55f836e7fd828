"""Totals, parameters and conventions of the converted fixtures, against closed forms."""

import pytest

import tflops
from support import CNN_MACS, CNN_PARAMS, NAMES, codes, fixture

CNNS = ["cnn", "cnn_fp16", "cnn_dynamic_range", "cnn_int8", "cnn_outside"]
BIASED = 16 * 16 * (8 + 8 + 16) + 10
RELUS, POOLED, SOFTMAX = BIASED - 10, 8 * 8 * 16 * 4, 10


@pytest.mark.parametrize("name", CNNS)
def test_storage_changes_no_count(name):
    totals = tflops.analyze(fixture(name)).totals
    assert (totals.macs, totals.params, totals.complete) == (CNN_MACS, CNN_PARAMS, True)
    assert totals.file_bytes == fixture(name).stat().st_size


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cnn", 4 * CNN_PARAMS),
        ("cnn_outside", 4 * CNN_PARAMS),
        ("cnn_fp16", 2 * CNN_PARAMS),
        ("cnn_int8", CNN_PARAMS + 3 * (8 + 8 + 16 + 10)),  # biases are int32
    ],
)
def test_weight_bytes_are_as_stored(name, expected):
    assert tflops.analyze(fixture(name)).totals.weight_bytes == expected


@pytest.mark.parametrize(
    ("convention", "extra"),
    [
        ("macs", 0),
        ("bias", BIASED),
        ("all", BIASED + RELUS + POOLED + 5 * SOFTMAX),
        ("converter", BIASED + POOLED + 64 * SOFTMAX),
    ],
)
def test_conventions(convention, extra):
    assert (
        tflops.analyze(fixture("cnn"), convention=convention).totals.flops == 2 * CNN_MACS + extra
    )


def test_dequantizing_weights_is_setup():
    rows = [row for row in tflops.analyze(fixture("cnn_fp16")).ops if row.type == "DEQUANTIZE"]
    assert {(row.status, row.other_ops, row.params) for row in rows} == {("setup", 0, 0)}


def test_sparse_weights_count_dense_and_weigh_less():
    totals = tflops.analyze(fixture("sparse")).totals
    assert totals.macs == totals.params == 64 * 32
    assert 0 < totals.weight_bytes < 64 * 32


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("convention", ["macs", "all"])
def test_rows_sum_to_the_totals(name, convention):
    report = tflops.analyze(fixture(name), convention=convention)
    for key in ("flops", "macs", "other_ops", "params"):
        total = report.figure(key).counted
        assert type(total) is int
        assert total == sum(getattr(row, key) or 0 for row in report.ops)
    assert report.totals.complete == (not report.doubts)


def test_bytes_give_the_same_report_as_a_path():
    by_path, by_bytes = tflops.analyze(fixture("cnn")), tflops.analyze(fixture("cnn").read_bytes())
    assert by_bytes.to_dict() == by_path.to_dict() | {"model": "<bytes>"}


def test_an_open_batch_counts_as_one_with_a_note():
    assert codes(tflops.analyze(fixture("cnn"))) == ["open-batch"]


def test_counts_pass_64_bits():
    report = tflops.analyze(fixture("attention"), input_shapes=(1, 2**30, 16))
    assert report.totals.macs == 5 * 2**30 * 16 * 16 + 2 * 2 * 2**60 * 8


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"convention": "mac"}, "did you mean 'macs'"),
        ({"batch": 0}, "whole number from 1"),
        ({"batch": 1.5}, "whole number"),
        ({"loop_iterations": -1}, "whole number from 0"),
        ({"assume": ["Mystery"]}, "OPERATOR=MACS"),
        ({"input_shape": "1x2"}, "did you mean 'input_shapes'"),
        ({"input_shapes": {"x": 7.5}}, "not a shape"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(tflops.TflopsError, match=message):
        tflops.analyze(fixture("cnn"), **keywords)
