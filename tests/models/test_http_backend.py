"""The HTTP backend against a loopback server that misbehaves in the ways real ones do."""

import json
import logging
import math
import socket
import threading
from email.utils import formatdate

import pytest
from support import completion, error_body, model_in, prompt_of, serve

from cqgen.errors import CqgenError, InputError
from cqgen.models import ModelSpec, Question, Request, Scoring, user
from cqgen.models.remote import http
from cqgen.models.remote.client import api_key
from cqgen.store.runs import read_manifest

KEY = "sk-test-0123456789abcdefghij"
SCHEMA = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
SCORING = [Scoring("s", "Story. ", (Question("q", "Which?", ("A", "B", "C")),))]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.001)


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait between tries, none of which is spent."""
    asked = []

    class Stop:
        wait = staticmethod(asked.append)

    monkeypatch.setattr(http, "in_flight", lambda jobs, *_: (job(Stop) for job in jobs))
    return asked


def requests(count=1, **options):
    return [Request(str(n), "s", user(f"Prompt {n}"), 8, **options) for n in range(count)]


def in_turn(*replies):
    script = iter(replies)
    return lambda body: next(script)


def generate(folder, server, asked=None, **spec):
    with model_in(folder, {"name": server.model(), **spec}) as model:
        return list(model.generate(asked or requests()))


def test_every_sampling_value_is_sent_and_extra_body_adds_or_removes_fields(tmp_path):
    with serve(lambda body: "Hi") as server:
        generate(tmp_path, server, thinking_tokens=100, extra_body={"reasoning_effort": "low", "seed": None})

    assert server.bodies == [
        {
            "model": "scripted",
            "messages": user("Prompt 0"),
            "max_tokens": 108,
            "temperature": 0.0,
            "top_p": 1.0,
            "reasoning_effort": "low",
        }
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (completion("B", reasoning="Maybe A"), ("B", "stop", "Maybe A")),
        (completion("B", reasoning_content="Maybe A"), ("B", "stop", "Maybe A")),
        (completion(None, "length", reasoning="Maybe A"), ("", "length", "Maybe A")),
        (
            completion([{"type": "reasoning", "text": "A"}, {"type": "text", "text": "B"}]),
            ("B", "stop", None),
        ),
        (completion(None), ("", "stop", None)),
        (completion("", None), ("", "stop", None)),
        (completion(None, "tool_calls"), ("", "stop", None)),
        (completion(None, "content_filter"), ("", "refused", None)),
        (completion(None, refusal="No."), ("No.", "refused", None)),
        (completion("half \ud83d"), ("half ?", "stop", None)),
        ({"choices": [{"message": None, "finish_reason": "stop"}], "usage": None}, ("", "stop", None)),
        (completion("", "content_filter: SAFETY"), ("", "refused", None)),
        (completion("A", "PROHIBITED_CONTENT"), ("A", "refused", None)),
        ({"choices": [{"finish_reason": "error", "native_finish_reason": "SAFETY"}]}, ("", "refused", None)),
        ({"choices": [], "prompt_filter_results": [{"hate": {"filtered": True}}]}, ("", "refused", None)),
        ((400, error_body("Content Exists Risk")), ("", "refused", None)),
        ((400, error_body("Input data may contain inappropriate content.")), ("", "refused", None)),
        ((403, error_body("This model requires moderation. Your input was flagged")), ("", "refused", None)),
        (error_body("Your input was flagged", code=403), ("", "refused", None)),
        ((400, error_body("Too many tokens", code="context_length_exceeded")), ("", "too_long", None)),
        ((400, error_body("the request exceeds the available context size")), ("", "too_long", None)),
        ((400, error_body("Filtered", code="content_filter")), ("", "refused", None)),
    ],
)
def test_odd_replies_are_counted_and_not_asked_again(body, expected, tmp_path):
    with serve(in_turn(body)) as server:
        (reply,) = generate(tmp_path, server)

    assert (reply.text, reply.finish, reply.reasoning) == expected


@pytest.mark.parametrize(
    "fault",
    [
        None,
        (429, error_body("Slow down")),
        (500, error_body("Oops")),
        (502, b"<html>Bad gateway</html>"),
        (200, b"<html>Wait</html>"),
        (200, b""),
        (200, b'{"choices": [{"mess'),
        (200, b"{", {"Content-Length": 500}),
        (200, b"\xff\xfe"),
        (200, []),
        {"choices": []},
        {"choices": [], "prompt_filter_results": [{"hate": {"filtered": False}}]},
        {"choices": [{"message": None}]},
        error_body("Overloaded"),
        completion("Half a", "error"),
    ],
    ids=repr,
)
def test_a_passing_fault_is_retried_with_the_same_body(fault, tmp_path):
    with serve(in_turn(fault, fault, "Hi")) as server:
        (reply,) = generate(tmp_path, server)

    assert reply.text == "Hi"
    assert server.bodies == [server.bodies[0]] * 3


def test_a_time_out_is_retried(tmp_path):
    retried = threading.Event()

    def answer(body):
        if len(server.bodies) == 1:
            retried.wait(30)
            return "Too late"
        return "Hi"

    with serve(answer) as server:
        (reply,) = generate(tmp_path, server, timeout=0.5)
        retried.set()

    assert reply.text == "Hi"


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After-Ms": "2500", "Retry-After": "3"}, 2.5),
        ({"Retry-After": formatdate(4e9, usegmt=True)}, http.LONGEST_DELAY),
        ({"Retry-After": "soon"}, 0),
    ],
)
def test_retry_after_is_honoured_within_a_bound(headers, wait, tmp_path, waits):
    with serve(in_turn((429, error_body("Slow down"), headers), "Hi")) as server:
        generate(tmp_path, server)

    assert waits == [pytest.approx(wait, abs=0.01)]


@pytest.mark.parametrize(
    ("body", "wait"),
    [
        (error_body("Limit 30000. Please try again in 1m3.5s. Visit our site."), 63.5),
        (error_body("Please try again in 250ms."), 0.25),
        (error_body("Please retry after 20 seconds."), 20),
        (error_body("Quota", details=[{"retryDelay": "37s"}]), 37),
        ({"retry_after": 12}, 12),
    ],
)
def test_a_delay_given_only_in_the_body_is_honoured(body, wait, tmp_path, waits):
    with serve(in_turn((429, body), "Hi")) as server:
        generate(tmp_path, server)

    assert waits == [wait]


def test_a_limit_by_the_minute_is_waited_out_and_an_endless_one_is_not(tmp_path, waits, monkeypatch):
    monkeypatch.setattr(http, "FIRST_DELAY", 0.25)
    with serve(lambda body: "Hi" if 60 < sum(waits) < 125 else (429, error_body("Slow down"))) as server:
        assert generate(tmp_path / "minute", server)[0].text == "Hi"
    waits.clear()
    with serve(lambda body: (429, error_body("Slow down"))) as server, pytest.raises(CqgenError, match="429"):
        generate(tmp_path / "endless", server)

    assert 120 <= sum(waits) <= 240


def test_a_request_whose_retries_run_out_is_no_answer_and_is_asked_alone_next_time(tmp_path):
    down = {"Prompt 2"}
    with serve(lambda body: (503, error_body("Busy")) if prompt_of(body) in down else "Hi") as server:
        got = []
        with (
            pytest.raises(CqgenError, match=r"1 of 5 requests.*HTTP 503") as raised,
            model_in(tmp_path, {"name": server.model(), "retries": 2}) as model,
        ):
            got.extend(reply.id for reply in model.generate(requests(5)))
        assert (sorted(got), len(server.bodies)) == (["0", "1", "3", "4"], 4 + 3)
        assert (raised.value.exit_status, read_manifest(tmp_path).status) == (1, "incomplete")

        down.clear()
        assert len(generate(tmp_path, server, requests(5))) == 5
        assert list(map(prompt_of, server.bodies[7:])) == ["Prompt 2"]


def test_a_server_that_fails_everything_is_not_sent_everything(tmp_path):
    with (
        serve(lambda body: (500, error_body("Down"))) as server,
        pytest.raises(CqgenError, match="500 of 500"),
    ):
        generate(tmp_path, server, requests(500), retries=0)

    assert len(server.bodies) < 20 + 8


def test_an_empty_account_stops_the_run_and_keeps_the_work(tmp_path):
    empty = 429, error_body("You exceeded your quota", code="insufficient_quota")
    with serve(in_turn("a", "b", empty, "c", "d")) as server:
        with pytest.raises(CqgenError, match="out of credit"):
            generate(tmp_path, server, requests(4), concurrency=1)
        replies = generate(tmp_path, server, requests(4), concurrency=1)

    assert [reply.text for reply in replies] == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, error_body("Incorrect API key")), "refused the key.*api_key_env"),
        ((404, error_body("The model `scripted` does not exist.")), "was not found"),
        ((400, error_body("Model Not Exist")), "was not found"),
        ((400, error_body("scripted is not a valid model ID")), "was not found"),
        ((307, b"", {"Location": "/elsewhere"}), "redirects"),
        ((200, b"<!doctype html>\n<title>Chat</title>"), "a web page"),
    ],
)
def test_a_fault_that_every_request_would_meet_ends_the_run_at_once_in_one_line(reply, message, tmp_path):
    with serve(lambda body: reply) as server, pytest.raises(CqgenError, match=message) as raised:
        generate(tmp_path, server, requests(200), concurrency=2)

    assert "\n" not in str(raised.value)
    assert len(server.bodies) <= 2 * 4


def test_a_wrong_url_can_be_corrected_in_the_same_folder(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        name = f"openai:scripted@http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(CqgenError, match="cannot reach"), model_in(tmp_path, name) as model:
            list(model.generate(requests(200)))
    with serve(lambda body: "Hi") as server:
        with pytest.raises(InputError, match="ends in /v1"), model_in(tmp_path, server.model()[:-3]) as model:
            list(model.generate(requests()))
        assert generate(tmp_path, server)[0].text == "Hi"


def test_a_reasoning_model_is_adapted_to_and_every_run_that_uses_its_replies_says_so(tmp_path):
    def answer(body):
        if "max_tokens" in body:
            return 400, error_body(
                "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
        if "temperature" in body:
            return 400, error_body("Unsupported value: 'temperature' does not support 0 with this model.")
        return "Hi"

    with serve(answer) as server:
        for name in ("first", "cached"):
            generate(tmp_path / name, server, requests(3), concurrency=1, revision="one")
            notes = read_manifest(tmp_path / name).notes
            assert len(notes) == 2 and "max_completion_tokens" in notes[0] and "not greedy" in notes[1]

    assert len(server.bodies) == 2 + 3
    assert server.bodies[-1].keys() == {"model", "messages", "max_completion_tokens", "top_p", "seed"}


def thinker(cut):
    """A model that needs 500 tokens of thought. With fewer, it replies `cut`."""
    return lambda body: '{"town": "Oslo"}' if body["max_tokens"] > 500 else cut


HIDDEN_THOUGHT = {"usage": {"completion_tokens_details": {"reasoning_tokens": 6}}}


@pytest.mark.parametrize(
    "cut",
    [
        completion("", "length"),
        completion(None, "stop", reasoning_content="Hmm"),
        completion('{"to', "length") | HIDDEN_THOUGHT,
        (400, error_body("Could not finish the message because max_tokens was reached.")),
    ],
)
def test_a_judge_that_thinks_is_given_room_once_and_for_all(cut, tmp_path):
    with serve(thinker(cut)) as server:
        replies = generate(tmp_path, server, requests(3, schema=SCHEMA), concurrency=1)

    assert [reply.text for reply in replies] == ['{"town": "Oslo"}'] * 3
    assert [body["max_tokens"] for body in server.bodies] == [8, 4104, 4104, 4104]
    assert "thinks before it answers" in read_manifest(tmp_path).notes[0]


@pytest.mark.parametrize(
    ("cut", "schema", "spec"),
    [
        (completion("", "length"), None, {}),
        (completion("", "length"), SCHEMA, {"thinking_tokens": 100}),
        (completion('{"to', "length"), SCHEMA, {}),
    ],
    ids=["a model under test", "the user's own limit", "a long reply with no thought"],
)
def test_other_limits_are_kept(cut, schema, spec, tmp_path):
    with serve(thinker(cut)) as server:
        [reply] = generate(tmp_path, server, requests(schema=schema), **spec)

    assert (reply.finish, len(server.bodies), read_manifest(tmp_path).notes) == ("length", 1, [])


def test_an_error_that_quotes_the_request_does_not_change_other_requests(tmp_path):
    def answer(body):
        return (400, error_body(f"Bad input: {body}")) if prompt_of(body) == "Prompt 0" else "Hi"

    with serve(answer) as server, pytest.raises(CqgenError, match="1 of 2"):
        generate(tmp_path, server, requests(2), concurrency=1)

    assert {"temperature", "top_p", "seed"} <= server.bodies[-1].keys()
    assert read_manifest(tmp_path).notes == []


def test_a_story_that_an_error_quotes_is_not_taken_for_a_filter(tmp_path):
    asked = [Request("a", "s", user("Gran says all things in moderation, even tea."), 8)]
    with (
        serve(lambda body: (400, error_body(f"Bad input: {prompt_of(body)}"))) as server,
        pytest.raises(CqgenError, match="got no reply"),
    ):
        generate(tmp_path, server, asked)


def test_a_server_that_takes_only_one_of_temperature_and_top_p_stays_greedy(tmp_path):
    def answer(body):
        both = {"temperature", "top_p"} <= body.keys()
        return (400, error_body("`temperature` and `top_p` cannot both be specified.")) if both else "Hi"

    with serve(answer) as server:
        generate(tmp_path, server, requests(2), concurrency=1)

    assert [(body.get("temperature"), "top_p" in body) for body in server.bodies[1:]] == [(0, False)] * 2


def ask_for_a_town(folder, server):
    def parse(request, found):
        if "town" not in found:
            raise ValueError("it has no town")
        return found["town"]

    with model_in(folder, {"name": server.model(), "concurrency": 1}) as model:
        return [town for _, town, _ in model.ask(requests(2, schema=SCHEMA), parse)]


def obedient(body):
    """A model that knows the keys only if the prompt holds them."""
    return 'Here:\n```json\n{"town": "Oslo"}\n```' if '"town"' in prompt_of(body) else '{"city": "Oslo"}'


@pytest.mark.parametrize("accepted", [{"json_object", None}, {None}], ids=["json_object", "nothing"])
def test_a_refused_schema_moves_into_the_prompt(accepted, tmp_path):
    def answer(body):
        if body.get("response_format", {}).get("type") not in accepted:
            return 400, error_body("This response_format type is unavailable now")
        return obedient(body)

    with serve(answer) as server:
        assert ask_for_a_town(tmp_path, server) == ["Oslo", "Oslo"]

    tried = [body.get("response_format", {}).get("type") for body in server.bodies]
    assert tried == ["json_schema", "json_object", *(["json_object"] if len(accepted) == 2 else [None, None])]
    assert prompt_of(server.bodies[-1]).startswith("Prompt 1\n\n")
    assert prompt_of(server.bodies[-1]).count(json.dumps(SCHEMA)) == 1


def test_a_schema_that_is_silently_ignored_is_spelt_out_on_the_second_attempt(tmp_path):
    with serve(obedient) as server:
        assert ask_for_a_town(tmp_path, server) == ["Oslo", "Oslo"]

    assert len(server.bodies) == 4
    assert "it has no town" in prompt_of(server.bodies[-1])


def test_json_asked_for_in_words_alone_needs_no_response_format(tmp_path):
    with serve(lambda body: 'Sure! {"town": "Oslo"}') as server, model_in(tmp_path, server.model()) as model:
        ((_, found, _),) = model.ask(requests(), lambda request, found: found)

    assert found == {"town": "Oslo"}
    assert "response_format" not in server.bodies[0]


def test_scores_come_by_label_and_a_label_that_is_not_listed_is_none(tmp_path):
    top = {" B": -0.5, "A": -1.0, " A": -0.2, "The": -3.0}
    with (
        serve(lambda body: completion(" A", "length", top)) as server,
        model_in(tmp_path, server.model()) as m,
    ):
        (scores,) = m.score(SCORING)

    both_spellings = pytest.approx(math.log(math.exp(-1.0) + math.exp(-0.2)))
    assert (scores.logprobs, scores.finish) == ([both_spellings, -0.5, None], "stop")
    assert prompt_of(server.bodies[0]) == "Story. Which?"


def listing(first_tokens, text="B"):
    body = completion(text, "length")
    body["choices"][0]["logprobs"] = {"content": first_tokens}
    return body


@pytest.mark.parametrize(
    ("field", "allowed", "complaint"),
    [
        ("top_logprobs", range(6), "Invalid value for 'top_logprobs': must be less than or equal to 5."),
        ("top_logprobs", range(11), "Requested sample logprobs of 20, which is greater than max allowed: 10"),
        ("max_tokens", range(16, 99), "Invalid 'max_output_tokens': integer below minimum value."),
        ("max_tokens", range(2, 99), "Could not finish the message because max_tokens was reached."),
    ],
)
def test_score_mode_keeps_within_a_servers_limits(field, allowed, complaint, tmp_path):
    def answer(body):
        scored = completion("B", top={"B": -0.5, "A": -1.0})
        return scored if body[field] in allowed else (400, error_body(complaint))

    with serve(answer) as server, model_in(tmp_path, server.model()) as model:
        (scores,) = model.score(SCORING)

    assert (scores.logprobs, scores.finish) == ([-1.0, -0.5, None], "stop")


@pytest.mark.parametrize("listed", [[], None])
def test_the_chosen_token_counts_where_no_others_are_listed(listed, tmp_path):
    reply = listing([{"token": " B", "logprob": -0.5, "top_logprobs": listed}])
    with serve(lambda body: reply) as server, model_in(tmp_path, server.model()) as model:
        assert [scores.logprobs for scores in model.score(SCORING)] == [[None, -0.5, None]]


@pytest.mark.parametrize(
    "reply",
    ["A", listing([]), (403, error_body("You are not allowed to request logprobs from this model"))],
    ids=["ignored", "empty", "refused"],
)
def test_score_mode_fails_clearly_without_logprobs(reply, tmp_path):
    with (
        serve(lambda body: reply) as server,
        pytest.raises(InputError, match="--mode direct"),
        model_in(tmp_path, server.model()) as model,
    ):
        list(model.score(SCORING))


def counting(tokens):
    """A server whose count of a prompt's tokens is `tokens(prompt)`."""

    def answer(body):
        usage = {"prompt_tokens": int(tokens(prompt_of(body))), "completion_tokens": 1}
        return completion("A", top={"A": -0.1}) | {"usage": usage}

    return answer


@pytest.mark.parametrize(("kept", "finish"), [(1, "stop"), (0.6, "too_long"), (0.4, "too_long")])
@pytest.mark.parametrize(
    ("text", "characters_a_token"),
    [("Noor: Gran is eighty and still sweeps the lane. " * 20, 4), ("奶奶八十岁了还在打扫巷子。" * 40, 1.6)],
    ids=["en", "zh"],
)
def test_a_prompt_that_the_server_cut_is_too_long(text, characters_a_token, kept, finish, tmp_path):
    with (
        serve(counting(lambda prompt: kept * len(prompt) / characters_a_token)) as server,
        model_in(tmp_path, server.model()) as model,
    ):
        (reply,) = model.generate([Request("a", "s", user(text), 8)])
        (scores,) = model.score([Scoring("s", text, (Question("q", "Which?", ("A",)),))])

    assert reply.finish == scores.finish == finish
    assert (reply.text, scores.logprobs) == (("A", [-0.1]) if kept == 1 else ("", [None]))
    assert read_manifest(tmp_path).usage["model"]["requests"] == 2


@pytest.mark.parametrize(
    ("size", "context", "finish", "sent"),
    [(2100, 2048, "too_long", 2), (2048, 4096, "stop", 2), (2100, 4096, "stop", 1)],
)
def test_a_count_that_fills_a_context_is_tested_with_a_longer_prompt(size, context, finish, sent, tmp_path):
    with serve(counting(lambda prompt: min(len(prompt), context))) as server:
        (reply,) = generate(tmp_path, server, [Request("a", "s", user("ሰ" * size), 8)])

    assert (reply.finish, len(server.bodies)) == (finish, sent)


def test_a_count_that_leaves_out_the_cached_prefix_is_no_cut(tmp_path):
    usage = {"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900}}
    with serve(lambda body: completion("A") | {"usage": usage}) as server:
        (reply,) = generate(tmp_path, server, [Request("a", "s", user("word " * 900), 8)])

    assert (reply.text, reply.prompt_tokens) == ("A", 950)


@pytest.mark.parametrize("variable", [None, "OTHER_KEY"])
def test_nothing_of_an_openai_account_goes_to_another_host(variable, tmp_path, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private\nAuthorization: Bearer private")
    monkeypatch.setenv("OTHER_KEY", KEY)
    with serve(lambda body: "Hi") as server:
        generate(tmp_path, server, api_key_env=variable)

    assert "private" not in str(server.headers)
    assert server.headers[0].get("authorization") == (f"Bearer {KEY}" if variable else None)


@pytest.mark.parametrize("status", [200, 400, 401, 403, 404, 500])
@pytest.mark.parametrize("shape", [completion, error_body])
def test_a_key_that_the_server_echoes_reaches_no_file_log_or_message(
    status, shape, tmp_path, monkeypatch, capfd, caplog
):
    monkeypatch.setenv("OTHER_KEY", KEY)
    monkeypatch.setenv("CQGEN_CACHE", str(tmp_path / "cache"))
    caplog.set_level(logging.DEBUG)
    with serve(lambda body: (status, shape(f"You sent {KEY} " * 20))) as server:
        try:
            said = str(generate(tmp_path / "run", server, api_key_env="OTHER_KEY", retries=0))
        except CqgenError as error:
            said = str(error)

    files = [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY[:10] not in "".join([said, caplog.text, *capfd.readouterr(), *files])


def test_openais_key_is_chosen_for_openai_alone(monkeypatch):
    with pytest.raises(InputError, match="set the environment variable OPENAI_API_KEY"):
        api_key(ModelSpec(name="openai:gpt"))
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    assert api_key(ModelSpec(name="openai:gpt")) == KEY
    assert api_key(ModelSpec(name="openai:gpt@http://127.0.0.1:8000/v1")) is None

    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    with pytest.raises(InputError, match="line break"):
        api_key(ModelSpec(name="openai:gpt"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:8000/v1")
    with pytest.raises(InputError, match="Write openai:gpt@URL"):
        api_key(ModelSpec(name="openai:gpt"))
