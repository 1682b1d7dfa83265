"""What a key or a value says that a thing has or is, and the ways a text may put that."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from stepcheck.checks.grounding.fields.phrases import key_words, squeezed
from stepcheck.text.page import pattern, spellings

# Each row is one feature; a leading ! marks a way to say its opposite.
_SAME = (
    "in_stock 有货 有现货 现货 有库存 !out_of_stock !sold_out !缺货 !无货 !没货 !售罄 !断货",
    "refundable 可退 可退款 可以退款 退款 能退",
    "returnable 可退货 可以退货 退货",
    "cancellable cancelable 可取消 可以取消",
    "cancelled canceled 已取消",
    "free_shipping free_delivery 包邮 免运费 免邮",
    "shipped dispatched 已发货 发货",
    "paid 已支付 已付款 !未支付 !未付款",
    "wifi wireless_internet 无线网络 无线网",
    "takeout takeaway carryout 外带",
    "delivery 配送 外送",
    "parking 停车 停车场 停车位",
    "breakfast 早餐",
    "insurance travel_insurance 保险",
    "warranty 保修 质保",
    "waterproof 防水",
    "pool swimming_pool 泳池 游泳池",
    "gym fitness_center fitness_centre 健身房",
    "elevator lift 电梯",
    "pets pet_friendly 宠物",
    "outdoor_seating outside_seating patio_seating outdoor_dining 户外座位",
    "ambience ambiance atmosphere vibe 氛围",
)
_ASKS = frozenset(spellings("is are has have can allow allows accepts supports offers includes with"))
_ANSWERS = frozenset(spellings("available enabled included allowed accepted supported offered provided flag"))
_ZH_ASKS = pattern(r"^(?:是否|能否|可否|有无)?(?:支持|提供|包含|配备|允许|接受|含|有(?!货|效|库存|现货))?(?=..)")
_ZH_STATE = pattern(r"(?P<not>不|未)?(?P<state>(?:可|已|包|支持)[^\x00-\x7f]{1,4}|(?<=未)[^\x00-\x7f]{2})")
_ZH_PREDICATE = pattern("[有可能已包免防缺无没售断未]|现货")
_TRUTHS: dict[str, bool | None] = {
    **dict.fromkeys(spellings("true yes free included available 是 有 支持 可以 提供 免费 包含"), True),
    **dict.fromkeys(spellings("false no none unavailable not_available 否 无 没有 不支持 不可以 不提供 不含"), False),
}
# These describe a reply or a call, not the thing it is about.
_ENVELOPE = frozenset(
    spellings(
        "ok success error err status state result data value message more next found note type code detail 状态 成功"
    )
)


class Feature(NamedTuple):
    name: str
    """Squeezed, and the same for every way of saying it."""
    opposite: bool = False
    asked: bool = False
    """The key is plainly a yes-or-no question, as is_active and 是否包邮 are."""


@cache
def _known() -> dict[str, Feature]:
    rows = [spellings(row) for row in _SAME]
    return {squeezed(way): Feature(squeezed(row[0]), way[0] == "!") for row in rows for way in row}


def feature_of_key(key: str, shared_prefix: str = "") -> Feature | None:
    words = key_words(key[:80])
    if len(words) > 1 and words[0] == shared_prefix:
        del words[0]
    if not words:
        return None
    asked = words[0].startswith(("是否", "能否", "可否", "有无")) or words[-1].endswith("able")
    if len(words) > 1 and words[0] in _ASKS:
        words, asked = words[1:], True
    if len(words) > 1 and words[-1] in _ANSWERS:
        words, asked = words[:-1], True
    opposite = len(words) > 1 and words[0] in ("no", "non", "not")
    name = squeezed(_ZH_ASKS().sub("", " ".join(words[opposite:])).removeprefix("是否"))
    if name in _ENVELOPE or len(name) < (3 if name.isascii() else 2):
        return None
    known = _known().get(name, Feature(name))
    return Feature(known.name, known.opposite != opposite, asked)


def feature_of_value(value: Any) -> Feature | None:
    """The feature that a value such as out_of_stock or 不可退 names by itself."""
    if not isinstance(value, str) or len(value) > 16:
        return None
    name = squeezed(value)
    known = _known().get(name.removeprefix("non"))
    if known and known.name in ("instock", "refundable", "returnable"):
        return Feature(known.name, known.opposite != name.startswith("non"))
    if (said := _ZH_STATE().fullmatch(name)) and name not in _TRUTHS and len(name := said["state"]) > 1:
        name = name.removeprefix("支持") or name
        return Feature(_known().get(name, Feature(name)).name, bool(said["not"]))
    return None


def truth_of(value: Any) -> bool | None:
    """Yes or no, if that is all a value says."""
    if isinstance(value, str):
        return _TRUTHS.get(value.strip().lower()) if len(value) < 16 else None
    return value if isinstance(value, bool) else None


def ways_to_say(name: str) -> Iterator[tuple[str, Feature]]:
    yield name, Feature(name)
    yield from ((way, feature) for way, feature in _known().items() if feature.name == name)
    if name.isascii():
        yield from ((prefix + name, Feature(name, opposite=True)) for prefix in ("non", "un"))
    elif name[0] in "可已" and len(name) > 2:
        yield name[1:], Feature(name)  # for 不能改签 and 未激活


def is_event(name: str) -> bool:
    """Whether the feature is something that has happened, which "it can happen" doesn't affirm."""
    return name in ("shipped", "paid", "cancelled") or name[0] == "已"


def is_predicate(phrase: str) -> bool:
    return bool(_ZH_PREDICATE().match(phrase))
