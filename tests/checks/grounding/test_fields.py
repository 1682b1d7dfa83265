import json

import pytest

from stepcheck.checks.grounding.evidence import Evidence, Source
from stepcheck.checks.grounding.fields.contradictions import contradicted_fields

BISTRO = {
    "name": "Juniper Bistro",
    "attributes": {
        "Reservations": True,
        "OutdoorSeating": False,
        "WiFi": "free",
        "TakeOut": True,
        "Delivery": False,
        "Music": None,
        "Parking": {"garage": False, "street": True, "valet": False},
    },
}
ORDER = {"order_id": "A1042", "shipped": False, "paid": True, "refundable": False, "coupon": None, "insurance": "no"}
KETTLE = {"商品": "云杉电水壶", "是否包邮": False, "库存": "缺货", "支持退货": True, "保修": "无"}
EARPHONES = {"name": "星河耳机", "in_stock": False, "waterproof": True, "free_shipping": True}
LAMPS = [{"name": "Orbit Lamp", "price": 49, "in_stock": True}, {"name": "Dune Lamp", "price": 75, "in_stock": False}]
FLIGHTS = [
    {"flight_number": "QX210", "departs": "08:15", "price": 320, "seats": 4, "refundable": True},
    {"flight_number": "QX455", "departs": "13:40", "price": 275, "seats": 7, "refundable": False},
]
PLANS = [{"套餐": "畅享版", "月费": 59, "可退款": True}, {"套餐": "尊享版", "月费": 129, "可退款": False}]
CITIES = {"北京": {"气温": 12, "湿度": 35}, "上海": {"气温": 19, "湿度": 70}}
TRAINS = [{"车次": "G101", "出发": "07:00", "票价": 553}, {"车次": "G105", "出发": "09:20", "票价": 662}]


def evidence_of(*results, user=None):
    sources = [Source("result", f"step {number}", result) for number, result in enumerate(results, 1)]
    return Evidence([Source("user", "the input", user), *sources] if user else sources, [], False)


def doubted(text, *results, user=None):
    return [text[doubt.start : doubt.end] for doubt in contradicted_fields(text, evidence_of(*results, user=user))]


def reasons(text, *results):
    return [doubt.why for doubt in contradicted_fields(text, evidence_of(*results))]


@pytest.mark.parametrize(
    ("result", "text", "words"),
    [
        (BISTRO, "It has outdoor seating.", "outdoor seating"),
        (BISTRO, "Juniper Bistro offers takeout, delivery and free Wi-Fi.", "delivery"),
        (BISTRO, "They don't take reservations.", "reservations"),
        (BISTRO, "It does not, however, take reservations.", "reservations"),
        (BISTRO, "Wi-Fi is not available.", "Wi-Fi"),
        (BISTRO, "There is valet parking.", "valet"),
        (BISTRO, "- **Delivery**: Yes", "Delivery"),
        (BISTRO, "| Delivery | Yes |", "Delivery"),
        (BISTRO, "The bistro features live music.", "music"),
        (ORDER, "Your order has shipped.", "shipped"),
        (ORDER, "Good news: order A1042 has already been shipped!", "shipped"),
        (ORDER, "Your order hasn't been paid yet.", "paid"),
        (ORDER, "The order is unpaid.", "unpaid"),
        (ORDER, "The order is fully refundable.", "refundable"),
        (ORDER, "Your order includes travel insurance.", "travel insurance"),
        (ORDER, "The order has a coupon.", "coupon"),
        (ORDER, "您的订单已发货。", "已发货"),
        (ORDER, "您的订单已经发货了，请耐心等待。", "发货"),
        (ORDER, "您的订单尚未支付。", "未支付"),
        (KETTLE, "这款电水壶包邮。", "包邮"),
        (KETTLE, "云杉电水壶目前有货。", "有货"),
        (KETTLE, "该商品不支持退货。", "退货"),
        (KETTLE, "该商品提供保修。", "保修"),
        (KETTLE, "请放心，这款商品包邮。", "包邮"),
        (EARPHONES, "星河耳机不防水。", "防水"),
        (EARPHONES, "It's in stock.", "in stock"),
        (EARPHONES, "Thanks for waiting, it is in stock and ships today.", "in stock"),
        (LAMPS, "The Dune Lamp is in stock.", "in stock"),
        (LAMPS, "The Orbit Lamp is sold out.", "sold out"),
        (FLIGHTS, "QX210 is non-refundable.", "non-refundable"),
        (PLANS, "尊享版可以退款。", "可以退款"),
        ({"user": "mei", "is_verified": False}, "Your account is verified.", "verified"),
        ({"sku": "K77", "availability": "out_of_stock"}, "K77 is in stock.", "in stock"),
        ({"hotel": "Fern", "pets_allowed": False}, "Pets are allowed.", "Pets"),
        ({"hotel": "Fern", "breakfast_included": False}, "The room comes with breakfast.", "breakfast"),
        ({"酒店": "松间", "含早餐": False}, "房费含早餐。", "早餐"),
        ({"flight": "QX210", "delayed": False}, "Flight QX210 is delayed by weather.", "delayed"),
        ({"name": "Fern", "has_pool": False}, "Guests can enjoy a pool.", "pool"),
    ],
)
def test_a_statement_against_a_flag_is_doubted(result, text, words):
    assert doubted(text, result) == [words]


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (BISTRO, "It offers takeout and free Wi-Fi, but no delivery or outdoor seating."),
        (BISTRO, "It has neither delivery nor outdoor seating."),
        (BISTRO, "It does not, however, offer delivery."),
        (BISTRO, "It does not, unfortunately, have outdoor seating."),
        (BISTRO, "It does not, however, require reservations."),
        (BISTRO, "It does not require reservations."),
        (BISTRO, "No reservations are required."),
        (BISTRO, "No reservations needed."),
        (BISTRO, "There is street parking, but valet parking isn't available."),
        (BISTRO, "There is no information about music."),
        (BISTRO, "Do you need outdoor seating?"),
        (BISTRO, "Another place nearby has outdoor seating."),
        (BISTRO, "One reviewer wished it had outdoor seating."),
        (BISTRO, "You're looking for a place with outdoor seating."),
        (BISTRO, "I couldn't find a place with outdoor seating."),
        (BISTRO, "It is not true that it offers delivery."),
        (BISTRO, "None of them offer delivery."),
        (BISTRO, "Neither place has outdoor seating."),
        (BISTRO, "Outdoor seating is available next door."),
        (BISTRO, "| Delivery | No |"),
        (BISTRO, "没有一家店有户外座位。"),
        (BISTRO, "对面那家有户外座位。"),
        (LAMPS, "The Dune Lamp is sold out, and the cheaper one is in stock."),
        (ORDER, "Your order is paid but has not shipped yet."),
        (ORDER, "Your order has yet to be shipped."),
        (ORDER, "Your order is waiting to be shipped."),
        (ORDER, "Your order is being shipped soon."),
        (ORDER, "We'll email you once it has shipped."),
        (ORDER, "You can cancel until it is shipped."),
        (ORDER, "Cancel it before it is shipped."),
        (ORDER, "The order is non-refundable and has no coupon."),
        (ORDER, "Orders with insurance are refundable."),
        (ORDER, "Order B2077 has shipped."),
        (ORDER, "您的订单已支付，还没有发货。"),
        (ORDER, "订单正在等待发货，发货后会通知您。"),
        (ORDER, "订单今天可以发货。"),
        (ORDER, "已发货的订单不能取消。"),
        (KETTLE, "这款电水壶暂时缺货，不包邮，但支持退货。"),
        (KETTLE, "满99元包邮。"),
        (KETTLE, "有货后我会通知您。"),
        (KETTLE, "请问您需要包邮吗？"),
        (EARPHONES, "星河耳机防水且包邮，不过目前没有现货。"),
        (EARPHONES, "It is expected to be back in stock next week."),
        (LAMPS, "The Orbit Lamp is in stock, while the Dune Lamp is sold out."),
        (LAMPS, "Unlike the Dune Lamp, the Orbit Lamp is in stock."),
        (LAMPS, "The Orbit Lamp, unlike the Dune Lamp, is in stock."),
        (LAMPS, "One of them is in stock."),
        (PLANS, "畅享版可退款，尊享版不可退款。"),
        ({"success": False, "error": None}, "There is an error, and it was not a success."),
    ],
)
def test_what_agrees_with_the_flags_or_asserts_nothing_is_left_alone(result, text):
    assert doubted(text, result) == []


def test_a_null_among_flags_supports_neither_yes_nor_no():
    assert reasons("It offers music.", BISTRO) == ["is not settled by Music: null in step 1"]
    assert reasons("It does not offer music.", BISTRO) == ["is not settled by Music: null in step 1"]


def test_a_null_that_is_no_flag_means_none():
    assert doubted("There is no coupon.", ORDER) == []


def test_a_flag_that_changed_supports_both_states():
    assert doubted("Your order has shipped.", ORDER, ORDER | {"shipped": True}) == []


def test_prose_in_the_evidence_outweighs_a_flag():
    assert doubted("It has outdoor seating.", BISTRO, {"review": "We loved the outdoor seating."}) == []


def test_a_question_from_the_user_does_not_outweigh_a_flag():
    assert doubted("It has outdoor seating.", BISTRO, user="Does it have outdoor seating?") == ["outdoor seating"]


def test_fields_that_only_the_user_gave_are_not_the_truth():
    assert doubted("Your order has shipped.", "ok", user=ORDER) == []


def test_json_in_a_text_is_read_as_fields():
    assert doubted("这款电水壶包邮。", json.dumps(KETTLE)) == ["包邮"]


def test_evidence_added_later_is_seen():
    evidence = evidence_of(ORDER)
    assert list(contradicted_fields("Your order has shipped.", evidence))
    evidence.sources.append(Source("result", "step 2", {"shipped": True}))
    assert not list(contradicted_fields("Your order has shipped.", evidence))


@pytest.mark.parametrize(
    ("result", "text", "words"),
    [
        (LAMPS, "The Orbit Lamp costs $75.", ["$75"]),
        (LAMPS, "The Orbit Lamp is $75 and the Dune Lamp is $49.", ["$75", "$49"]),
        (FLIGHTS, "Flight QX210 departs at 1:40 PM.", ["1:40 PM"]),
        (FLIGHTS, "QX455 has 4 seats left.", ["4"]),
        (FLIGHTS, "- **QX210**: $275\n- **QX455**: $275", ["$275"]),
        (PLANS, "畅享版每月129元。", ["129元"]),
        (TRAINS, "G101次列车票价662元。", ["662元"]),
        (TRAINS, "G105 早上7点出发。", ["早上7点"]),
        (CITIES, "北京气温19度，上海气温12度。", ["19", "12"]),
    ],
)
def test_a_value_that_only_a_sibling_has_is_doubted(result, text, words):
    assert doubted(text, result) == words


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (LAMPS, "The Orbit Lamp is $49 and the Dune Lamp is $75."),
        (LAMPS, "The Orbit Lamp and the Dune Lamp cost $49 and $75."),
        (LAMPS, "The Orbit Lamp is cheaper than the $75 one."),
        (LAMPS, "You can have the $49 Orbit Lamp or the $75 Dune Lamp."),
        (FLIGHTS, "QX455 is booked for 4 passengers."),
        (FLIGHTS, "QX210 lands well before 13:40."),
        (PLANS, "畅享版和尊享版分别是59元和129元。"),
        (PLANS, "畅享版59元，尊享版129元。"),
        (TRAINS, "553元的G101和662元的G105都有票。"),
        (CITIES, "北京12度，上海19度。"),
    ],
)
def test_own_values_and_comparisons_are_left_alone(result, text):
    assert doubted(text, result) == []


def test_a_misplaced_value_is_explained_by_both_records():
    assert reasons("The Orbit Lamp costs $75.", LAMPS) == ["contradicts price: 49 in step 1; it belongs to Dune Lamp"]


def test_a_value_that_the_user_gave_may_be_said_of_any_record():
    assert doubted("The Orbit Lamp fits your $75 budget.", LAMPS, user="I have $75.") == []


@pytest.mark.parametrize(
    "result", [{}, [], [[None]], {"": None, 3: True}, {"a": {"": {}}}, {"Mon": "99:99-0", "Tue": []}]
)
def test_odd_results_contradict_nothing(result):
    assert doubted("It is open on Monday and has Wi-Fi. 有货。", result) == []


def test_a_letter_that_grows_in_lower_case_does_not_shift_the_quote():
    assert doubted("İpek İnn in İzmir has outdoor seating.", BISTRO) == ["outdoor seating"]
