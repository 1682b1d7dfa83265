import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepcheck.model.matchers import differences, matches
from stepcheck.model.values import identity

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.sampled_from([1.0, 0.5, "", "1", "书"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        (14, 14.0, "14"),
        (1, 1.0, True),
        (False, False, 0),
        ("007", "007", 7),
        ("Atlas", "Atlas", "atlas"),
        ({"a": None}, {"a": None}, {}),
        ({}, {"a": 1}, []),
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"c": 1}}),
        ([1, 2], [1, 2], [2, 1]),
        ([{"a": 1}], [{"a": 1, "b": 2}], [{"a": 1}, {"a": 1}]),
        ([], [], ""),
        ({"a": {"$any": True}}, {"a": None}, {}),
        ({"a": {"$absent": True}}, {}, {"a": None}),
        ({"a": {"$absent": False}}, {"a": 0}, {}),
        ({"a": {"$optional": 1}}, {}, {"a": 2}),
        ({"a": {"$optional": 1}}, {"a": 1}, {"a": None}),
        ({"$one_of": [1, {"a": 2}]}, {"a": 2, "b": 3}, True),
        ({"$all": [{"$min": 1}, {"$not": 2}]}, 3, 2),
        ({"a": {"$not": 1}}, {}, {"a": 1}),
        ({"$exact": {"a": 1}}, {"a": 1}, {"a": 1, "b": 2}),
        ({"$exact": True, "a": 1}, {"a": 1}, {"a": 1, "b": 2}),
        ({"$exact": {"a": {"b": 1}}}, {"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}),
        ({"$exact": {"a": {"$optional": 1}}}, {}, {"b": 1}),
        ({"$exact": {"$one_of": [{"a": 1}]}}, {"a": 1}, {"a": 1, "b": 2}),
        ({"$exact": {"$unordered": [{"a": 1}]}}, [{"a": 1}], [{"a": 1, "b": 2}]),
        ({"$unordered": [1, 1, 2]}, [2, 1, 1], [1, 2, 2]),
        ({"$unordered": [1]}, [1], [1, 2]),
        ({"$unordered": [{"$min": 1}, 5]}, [5, 2], [2, 2]),
        ({"$regex": r"\d{2}"}, "shelf 12", 12),
        ({"$text": "Shelf B2, please!"}, "ｓｈｅｌｆ ｂ２ please", "shelf b3 please"),
        ({"$text": "1.5 kg"}, "1.5KG", "15 kg"),
        ({"$approx": 0.3, "$within": 0.1}, 0.4, 0.41),
        ({"$approx": 1, "$within": 0}, 1.0, True),
        ({"$approx": 1000, "$within": 0.1}, 1000.1, 1001),
        ({"$min": 1, "$max": 3}, 1, 3.1),
        ({"$max": 3}, 3, "2"),
        ({"$schema": {"type": "array", "minItems": 1}}, [0], []),
        ({"a": {"$schema": {}}}, {"a": None}, {}),
        ({"$contains": "due"}, "overdue", "Due"),
        ({"$contains": ["借", "还"]}, "先还后借", "只借"),
        ({"$contains": {"a": 1}}, [0, {"a": 1, "b": 2}], [{"a": 2}]),
        ({"$contains": "a"}, ["b", "a"], ["ab"]),
        ({"$contains": "null"}, "null", None),
        ({"$contains": {"$regex": "^a"}}, ["b", "ab"], ["ba"]),
        ({"$contains": 64}, "罚款六十四元", "罚款 164 元"),
        ({"$contains": 64}, "It is $64.00.", "It is 64.5"),
        ({"$contains": "2300"}, "2,300 books", "23000 books"),
        ({"$contains": 36000}, "藏书3.6万册", "藏书3.6册"),
        ({"$contains": 6}, "6 °C", "-6 °C"),
        ({"$contains": "2.4"}, "on v2.4", "on v2.41"),
        ({"$contains": "64 元"}, "共 64 元", "共 0.64 元"),
        ({"$contains": "300 books"}, "one,300 books", "2,300 books"),
        ({"$contains": "fine of 2"}, "a fine of 2, sadly", "a fine of 2,300"),
        ({"$contains": "$64"}, "pay $64.00.", "pay $64.05"),
    ],
)
def test_a_pattern_takes_its_hit_and_refuses_the_near_miss(pattern, hit, miss):
    assert matches(pattern, hit)
    assert not matches(pattern, miss)


def test_each_difference_has_its_path_what_was_expected_and_what_was_found():
    pattern = {"loans": [{"book": "地图"}], "fines": [], "card": 7}
    assert list(differences(pattern, {"loans": [{"book": "诗集"}], "fines": [3]})) == [
        'loans[0].book: expected "地图", found "诗集"',
        "fines: expected 0 items, found 1",
        "card: expected 7, found nothing",
    ]


@given(VALUES)
def test_a_value_matches_itself(value):
    assert matches(value, value)
    assert matches({"$exact": value}, value)


@given(VALUES, VALUES)
def test_exact_is_sameness(pattern, value):
    assert matches({"$exact": pattern}, value) == (identity(pattern) == identity(value))


@given(VALUES, VALUES)
def test_not_is_the_opposite(pattern, value):
    assert matches({"$not": pattern}, value) != matches(pattern, value)


@given(st.dictionaries(KEYS, VALUES), VALUES)
def test_an_unlisted_key_changes_nothing(value, more):
    assert matches(value, value | {"unlisted": more})


@given(st.lists(VALUES, max_size=5), st.data())
def test_unordered_takes_any_order(items, data):
    assert matches({"$unordered": items}, data.draw(st.permutations(items)))


@given(st.integers(0, 10**7), st.sampled_from(["We hold {} books.", "We hold {:,} books.", "共{}册"]))
def test_a_number_is_found_in_text_and_its_neighbour_is_not(number, sentence):
    assert matches({"$contains": number}, sentence.format(number))
    assert not matches({"$contains": number + 1}, sentence.format(number))
