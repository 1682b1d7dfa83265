import json

import pytest

from stepcheck.llm.reply import ModelError
from tests.llm.asking import HELLO, SCHEMA, ask, ask_together, client_of
from tests.model_server import ModelServer, error, raw, reply

NEW_NAME = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
NO_TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model."
NO_WORD = "'messages' must contain the word 'json' in some form, to use 'response_format' of type 'json_object'."


def form_of(body):
    return body.get("response_format", {}).get("type")


def fussy(body):
    if "max_tokens" in body:
        return error(400, NEW_NAME, param="max_tokens", delay=0.02)
    if "temperature" in body:
        return error(400, NO_TEMPERATURE, param="temperature")
    if "seed" in body:
        return raw({"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]}, 422)
    if form_of(body) == "json_schema":
        return error(400, "This response_format type is unavailable now")
    if form_of(body) == "json_object" and "json" not in json.dumps(body["messages"]):
        return error(400, NO_WORD)
    if body.get("enable_thinking") is not False:
        return error(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    return "{}"


def test_requests_refused_together_all_adapt_and_it_is_remembered():
    with ModelServer(fussy) as server:
        client = client_of(server, concurrency=12, retries=0, params={"max_tokens": 99, "temperature": 0})
        assert [answer.text for answer in ask_together(client, 12, schema=SCHEMA, seed=1)] == ["{}"] * 12
        server.requests.clear()
        ask(client, schema=SCHEMA, seed=2)
    [body] = server.requests
    assert (body["max_completion_tokens"], form_of(body)) == (99, "json_object")
    assert client.identity["params"] == {"max_tokens": 99, "temperature": 0}


def test_a_schema_falls_back_to_any_object_and_then_to_the_prompt():
    with ModelServer(lambda body: error(400, "response_format is not supported") if form_of(body) else "{}") as server:
        ask(client_of(server), [{"role": "system", "content": "Judge."}, *HELLO], schema=SCHEMA)
    assert [form_of(body) for body in server.requests] == ["json_schema", "json_object", None]
    system, user = server.requests[-1]["messages"]
    assert system["content"].startswith("Judge.") and json.dumps(SCHEMA) in system["content"]
    assert user == HELLO[0]


def test_the_word_json_is_added_to_the_users_own_format():
    with ModelServer([error(400, NO_WORD), "{}"]) as server:
        ask(client_of(server, params={"response_format": {"type": "json_object"}}))
    assert form_of(server.requests[1]) == "json_object"
    assert "json" in server.requests[1]["messages"][0]["content"]


@pytest.mark.parametrize(("schema", "strict"), [(SCHEMA, True), ({**SCHEMA, "required": []}, False)])
def test_a_schema_is_strict_only_if_openai_would_take_it(schema, strict):
    with ModelServer(["{}"]) as server:
        ask(client_of(server), schema=schema)
    assert server.requests[0]["response_format"]["json_schema"] == {"name": "reply", "schema": schema, "strict": strict}


def test_a_server_that_ignores_the_format_still_gives_its_text():
    with ModelServer(["Sure: {}"]) as server:
        assert ask(client_of(server), schema=SCHEMA).text == "Sure: {}"


def test_the_limit_is_first_sent_under_the_name_that_ollama_reads():
    with ModelServer(["Hi"]) as server:
        ask(client_of(server, params={"max_completion_tokens": 7}))
    assert server.requests == [{"model": "m", "max_tokens": 7, "messages": HELLO}]


def test_anthropic_gets_output_config_until_it_refuses_it():
    with ModelServer([error(400, "output_config: Extra inputs are not permitted"), reply({"ok": True})]) as server:
        assert ask(client_of(server, provider="anthropic"), schema=SCHEMA, seed=3).text == '{"ok": true}'
    first, second = server.requests
    assert first["output_config"] == {"format": {"type": "json_schema", "schema": SCHEMA}}
    assert first["max_tokens"] == 4096 and not {"seed", "response_format"} & first.keys()
    assert "output_config" not in second and json.dumps(SCHEMA) in second["system"]


@pytest.mark.parametrize(
    "message",
    [
        "Invalid 'temperature': decimal above maximum value.",
        "max_tokens is too large: 99. This model supports at most 50 completion tokens.",
        "[{'loc': ('body',), 'msg': 'Unknown role', 'input': {'temperature': 9, 'max_tokens': 99}}]",
    ],
)
def test_a_wrong_value_is_reported_and_not_dropped(message):
    with ModelServer([error(400, message), "Hi"]) as server, pytest.raises(ModelError, match="HTTP 400"):
        ask(client_of(server, params={"temperature": 9, "max_tokens": 99}))


def test_a_refusal_that_no_change_cures_ends():
    with ModelServer([error(400, NO_WORD)]) as server, pytest.raises(ModelError, match="the word 'json'"):
        ask(client_of(server), schema=SCHEMA)
    assert len(server.requests) == 2
