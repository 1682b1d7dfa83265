import json
from dataclasses import make_dataclass
from datetime import date
from decimal import Decimal

import pytest

from stepcheck.model.values import show, snapshot


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "copy"),
    [
        (float("nan"), "nan"),
        (b"ok\xff", "ok\\xff"),
        (["a\udc80"], ["a\\udc80"]),
        ({1: (Decimal("2.5"), date(2027, 3, 1))}, {"1": [2.5, "2027-03-01"]}),
        (make_dataclass("Loan", ["days"])(14), {"days": 14}),
        ({"b", "a"}, ["a", "b"]),
        (Unprintable(), "<Unprintable>"),
    ],
)
def test_any_value_becomes_readable_json(value, copy):
    assert json.loads(json.dumps(snapshot(value), allow_nan=False)) == copy


def test_a_list_that_holds_itself_is_cut_short():
    items = [1]
    items.append(items)
    assert snapshot(items) == [1, "…"]


def test_an_iterator_is_left_for_the_agent():
    items = iter([1, 2])
    snapshot(items)
    assert list(items) == [1, 2]


def test_a_value_is_shown_in_real_characters_on_one_short_line():
    assert show("地图\n" * 9, limit=8) == '"地图\\n地图…'
