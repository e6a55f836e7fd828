"""A list of patterns is looked up in an index, and answers as trying each of them would."""

import os
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from tflops.sources.paths import any_of, matcher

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
