"""The RAM of a `.litertlm`, whose parts follow from the model's sizes."""

import pytest

import tflops
from support import fixture
from support.command import run
from support.packing import litertlm


@pytest.fixture
def bundle():
    return litertlm(("PREFILL_DECODE", fixture("language").read_bytes(), None))


def test_a_bundle_has_one_kv_cache_and_a_weight_cache(bundle):
    report = tflops.analyze(bundle)
    parts = report.litert.parts
    assert parts["kv_cache"].low_bytes == report.language_model.kv_cache_bytes
    assert report.litert.weight_cache_bytes == parts["weight_cache"]
    assert report.ram_low_bytes == sum(each.low_bytes for each in parts.values())
    assert report.ram_high_bytes == sum(each.high_bytes for each in parts.values())


def test_signatures_share_the_weight_cache_but_not_the_interpreter_s_packed_weights(bundle):
    plain = tflops.analyze(fixture("language")).litert
    cache = tflops.analyze(bundle).litert.weight_cache_bytes
    assert plain.weight_cache_bytes is None
    assert plain.parts["weights"].low_bytes / 2 <= cache.low_bytes
    assert cache.low_bytes < plain.parts["weights"].low_bytes


def test_the_ram_follows_the_context(bundle):
    short, long = (tflops.analyze(bundle, context=n).litert.parts for n in (512, 2048))
    assert long["kv_cache"].low_bytes == 4 * short["kv_cache"].low_bytes
    assert long["prefill"].low_bytes > 2 * short["prefill"].low_bytes
    assert long["weight_cache"] == short["weight_cache"]


def test_the_table_says_that_the_weight_cache_takes_storage(bundle, write):
    text = run("show", write("m.litertlm", bundle)).stdout
    assert "RAM in LiteRT-LM" in text and "which takes storage too" in text
