"""A list of patterns is looked up in an index, and answers as trying each of them would."""

import glob
import os
import re
from itertools import product
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tflops.sources.paths import any_of, expand, matcher

MEMBERS = st.sampled_from(["", "", "::x", "::y", "::x::y"])


def addresses(*names):
    paths = st.lists(st.sampled_from(names), min_size=1, max_size=3).map("/".join)
    return st.tuples(paths, MEMBERS).map("".join)


@given(
    st.lists(addresses("a", "b", ".", "*", "**", "[ab]"), max_size=4),
    st.lists(addresses("a", "b", "."), min_size=20),
)
def test_the_index_agrees_with_each_pattern(patterns, names):
    for folder in product("ab", repeat=3):
        os.makedirs(os.path.join(*folder), exist_ok=True)
    is_listed = any_of(patterns)
    for name in names:
        assert is_listed(name) == any(matcher(each)(name) for each in patterns)


def test_a_member_of_one_archive():
    is_listed = any_of(["app.zip::x", "./lib.zip::y::z"])
    names = ["./app.zip::x", "app.zip::x::inner", "lib.zip::y::z", "app.zip::y", "lib.zip::y"]
    assert list(map(is_listed, names)) == [True, True, True, False, False]


@given(st.lists(st.sampled_from(["a", "b", "*", "**", "[ab]", "?.tflite"]), min_size=1, max_size=4))
def test_a_glob_means_the_same_files_on_disk_as_off_it_and_as_in_the_standard_library(parts):
    files = set()
    for depth in range(3):
        for folders in product("ab", repeat=depth):
            path = Path("top", *folders, "m.tflite")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            files.add(path)
    pattern = "/".join(["top", *parts])
    # To the standard library, a final `**` needs a folder before it. To tflops, a file will do.
    hits = glob.glob(re.sub(r"(/\*\*)+$", "", pattern), recursive=True)
    expected = {file for file in files if any(file.is_relative_to(hit) for hit in hits)}
    assert {Path(each.address) for each in expand([pattern])} & files == expected
    assert {file for file in files if matcher(pattern)(str(file))} == expected
