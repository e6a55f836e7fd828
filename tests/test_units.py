import pytest

from tflops import TflopsError
from tflops.base.units import format_count, format_millions, parse_quantity


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("602M", "FLOPs", 602_000_000),
        ("602m", "FLOPs", 602_000_000),
        ("0.6G", "FLOPs", 600_000_000),
        ("6e8", "FLOPs", 600_000_000),
        (6e8, "FLOPs", 600_000_000),
        ("100k", "MACs", 100_000),
        ("300,775,552", "MACs", 300_775_552),
        ("300_775_552", "MACs", 300_775_552),
        ("1.2 GFLOPs", "FLOPs", 1_200_000_000),
        ("9007199254740993", "MACs", 2**53 + 1),
        ("4MB", "bytes", 4_000_000),
        ("256KiB", "bytes", 262_144),
        ("256kib", "bytes", 262_144),
    ],
)
def test_quantities(text, unit, expected):
    assert parse_quantity(text, unit) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("5MiB", "in bytes"),
        ("5 MMACs", "in MACs"),
        ("1,5G", "ambiguous"),
        ("1,500G", "ambiguous"),
        ("1.500.000", "ambiguous"),
        ("1.5", "whole number"),
        ("-1", "not a quantity"),
        ("nan", "not a quantity"),
        ("", "not a quantity"),
        ("5X", "unknown unit"),
    ],
)
def test_refused_quantities(text, cause):
    with pytest.raises(TflopsError, match=cause):
        parse_quantity(text, "FLOPs")


def test_small_and_large_figures_keep_four_digits():
    assert [format_millions(n) for n in (48_192, 601_551_104)] == ["0.04819", "601.6"]
    assert [format_count(n, "B") for n in (896, 3_489_097)] == ["896 B", "3.489 MB"]
