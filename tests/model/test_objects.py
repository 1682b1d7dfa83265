from stepcheck.model.values import snapshot


def test_an_objects_address_is_not_recorded():
    assert snapshot(object()) == "<object object>"
