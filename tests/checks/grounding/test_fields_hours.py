import pytest

from stepcheck.checks.grounding.evidence import Evidence, Source
from stepcheck.checks.grounding.fields.contradictions import contradicted_fields

BAKERY = {
    "name": "Rye Corner",
    "hours": {
        **dict.fromkeys(["Monday", "Tuesday", "Wednesday", "Thursday"], "9:00-17:00"),
        "Friday": "9:00-20:00",
        "Saturday": "10:00-14:00",
        "Sunday": "closed",
    },
}
GALLERY = {"名称": "临江美术馆", "开放时间": {"周一": "闭馆", "周二至周五": "9:00-17:00", "周末": "10:00-18:00"}}
CLINIC = {"hours": [{"day": "Mon", "open": "8:00", "close": "12:00"}, {"day": "Tue", "closed": True}]}
BOOKSHOP = {"name": "Pine Books", "opening_hours": "Mon-Fri 9:00-18:00; Sat, Sun closed"}
TEAHOUSE = {"店名": "听雨茶馆", "营业时间": "每天 10:00-22:00（周一休息）"}


def doubted(text, result):
    evidence = Evidence([Source("result", "step 1", result)], [], False)
    return [text[doubt.start : doubt.end] for doubt in contradicted_fields(text, evidence)]


@pytest.mark.parametrize(
    ("result", "text", "words"),
    [
        (BAKERY, "It is open on Sundays.", ["Sundays"]),
        (BAKERY, "It is closed on Saturday.", ["Saturday"]),
        (BAKERY, "It is open seven days a week.", ["seven days a week"]),
        (BAKERY, "On Saturday it is open from 10am to 5pm.", ["5pm"]),
        (BAKERY, "It closes at 8 PM on Tuesday.", ["8 PM"]),
        (BAKERY, "It is open Monday to Friday from 9am to 5pm.", ["5pm"]),
        (BAKERY, "It is open on weekdays from 9am to 8pm.", ["8pm"]),
        (BAKERY, "Hours:\n- Friday: 9:00-20:00\n- Saturday: 9:00-14:00", ["9:00"]),
        (BAKERY, "这家店周日也营业。", ["周日"]),
        (GALLERY, "美术馆周一正常开放。", ["周一"]),
        (GALLERY, "美术馆周三闭馆。", ["周三"]),
        (GALLERY, "周六的开放时间是9:00至18:00。", ["9:00"]),
        (GALLERY, "美术馆每天开放。", ["每天"]),
        (CLINIC, "The clinic is open on Tuesday.", ["Tuesday"]),
        (BOOKSHOP, "It is open Mon-Fri 9am to 8pm.", ["8pm"]),
        (BOOKSHOP, "It is open on Saturday.", ["Saturday"]),
        (TEAHOUSE, "茶馆周一照常营业。", ["周一"]),
        (TEAHOUSE, "周五营业到晚上11点。", ["晚上11点"]),
    ],
)
def test_a_statement_against_the_opening_hours_is_doubted(result, text, words):
    assert doubted(text, result) == words


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (BAKERY, "It is open Monday to Thursday from 9am to 5pm, and closed on Sundays."),
        (BAKERY, "It is open every day except Sunday."),
        (BAKERY, "It is not open every day."),
        (BAKERY, "It is open on weekdays from 9am to 5pm, and until 8pm on Fridays."),
        (BAKERY, "It is open from 9am to 5pm on weekdays and from 9am to 8pm on Fridays."),
        (BAKERY, "It is open 9am to 5pm on weekdays, with extended hours on Friday."),
        (BAKERY, "It is open 9am to 5pm on weekdays, with longer hours on Friday and Saturday."),
        (BAKERY, "It is open 9am to 5pm on weekdays (Monday to Thursday)."),
        (BAKERY, "It is closed on Saturday evenings."),
        (BAKERY, "It is closed after 2pm on Saturday."),
        (BAKERY, "Is it open on Sunday?"),
        (BAKERY, "It bakes fresh bread daily and is open Monday to Saturday."),
        (BAKERY, "Our support line is open every day."),
        (GALLERY, "美术馆周一闭馆，周二至周五9:00-17:00开放，周末10:00-18:00开放。"),
        (GALLERY, "除周一外每天开放。"),
        (GALLERY, "除周一外，美术馆每天开放。"),
        (GALLERY, "美术馆每天开放（周一除外）。"),
        (GALLERY, "美术馆每天开放，周一闭馆。"),
        (GALLERY, "周三下午5点闭馆。"),
        (GALLERY, "周一不对外开放。"),
        (GALLERY, "周末不休息。"),
        (GALLERY, "美术馆不是每天开放。"),
        (BAKERY, "It is not closed on Saturday."),
        (BAKERY, "Delivery takes 2 hours on Sunday."),
        (BAKERY, "On Tuesday you can go from 10am to 11am while it is open."),
        (BOOKSHOP, "It is open on weekdays from 9am to 6pm and closed at weekends."),
        (TEAHOUSE, "茶馆每天10:00-22:00营业，周一休息。"),
        (TEAHOUSE, "营业时间：每天 10:00-22:00（周一休息）"),
        (BOOKSHOP, "Opening hours: Mon-Fri 9:00-18:00; Sat, Sun closed"),
        (CLINIC, "The clinic is open on Monday from 8am to noon."),
    ],
)
def test_what_agrees_with_the_opening_hours_is_left_alone(result, text):
    assert doubted(text, result) == []
