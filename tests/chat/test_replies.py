"""Whole replies through the real loop: thinking, stop strings, tools and schemas."""

import json

import pytest

from telemath.engine.chat import ContextError, Delta, Message, Request, Settings, Tool, ToolCall
from telemath.errors import InputError, LimitError
from telemath.tsar.exits import FINISHED

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
NOTE = Tool("note", "Writes a note.", TEXT)
NOTED = '{"name": "note", "arguments": {"text": "hi"}}'
AGAIN = NOTED.replace("hi", "ho")
THINKERS = ["opens_thinking", "native"]


def ask(model, settings=None, **options):
    """The reply, which must be the same streamed and whole."""
    request = Request([Message("user", "?")], Settings(**settings or {}), **options)
    *events, reply = model.stream(request)
    whole = model.complete(request)
    assert (whole.content, whole.reasoning, whole.tool_calls) == (reply.content, reply.reasoning, reply.tool_calls)
    assert "".join(e.text for e in events if isinstance(e, Delta) and e.part == "content") == reply.content
    assert [event for event in events if isinstance(event, ToolCall)] == reply.tool_calls
    return reply


@pytest.mark.parametrize("kind", [*THINKERS, "plain"])
def test_reasoning_is_kept_apart_and_a_stop_string_spares_it(scripted, kind):
    reply = ask(scripted("<think>\nSix, END, seven.\n</think>\n\n42 END more", kind=kind), {"stop": "END"})
    assert (reply.reasoning, reply.content, reply.finish_reason) == ("Six, END, seven.", "42 ", "stop")
    assert 0 < reply.usage.reasoning_tokens < reply.usage.output_tokens


def test_a_stop_string_that_spans_tokens_is_never_emitted(scripted):
    assert ask(scripted("1, 2, 4, then 1, 2, 3, 4"), {"stop": "1, 2, 3"}).content == "1, 2, 4, then "


def test_characters_that_span_tokens_arrive_whole(scripted):
    reply = ask(scripted("π ≈ 3,14 日本語 🙂"), {"logprobs": True})
    assert reply.content == "".join(token.token for token in reply.logprobs) == "π ≈ 3,14 日本語 🙂"


@pytest.mark.parametrize("kind", THINKERS)
@pytest.mark.parametrize(("thought", "budget", "reason"), [("count", 60, "budget"), ("loop", 1500, "loop")])
def test_endless_thinking_leaves_room_for_an_answer(scripted, kind, thought, budget, reason):
    lines = (f"Step {index if thought == 'count' else 'one'} goes on.\n" for index in range(400))
    model = scripted("<think>\n" + "".join(lines), kind=kind)
    reply = model.complete(Request([Message("user", "?")], Settings(max_tokens=budget), schema={"const": 42}))
    assert (reply.content, reply.finish_reason, reply.tsar["exit"]) == ("42", "stop", reason)


def test_thinking_is_turned_off_even_where_the_template_cannot(scripted):
    model = scripted("<think>\nSix sevens.\n</think>\n\n41", f"<think>\n{FINISHED}\n</think>\n\n42")
    reply = ask(model, {"think": False})
    assert (reply.reasoning, reply.content, reply.tsar["exit"]) == (FINISHED, "42", "skipped")


def test_a_reply_that_is_cut_off_says_so(scripted):
    reply = ask(scripted("<think>\n" + "a b c d " * 9, kind="native"), {"max_tokens": 9, "early_exit": None})
    assert (reply.content, reply.finish_reason, reply.usage.output_tokens) == ("", "length", 9)


def test_thinking_that_closes_just_before_its_budget_gets_no_phrase(scripted):
    thought = "One two three four five six seven eight."
    model = scripted(f"<think>\n{thought}\n</think>\n\n42", kind="native")
    used = ask(model).usage.reasoning_tokens
    reply = ask(model, {"max_tokens": 90, "early_exit": {"kind": "auto", "reserve": 30}})
    tight = ask(model, {"max_tokens": used + 5, "early_exit": {"kind": "auto", "reserve": 5}})
    assert (
        (tight.reasoning, tight.content, tight.tsar["exit"]) == (reply.reasoning, "42", None) == (thought, "42", None)
    )


@pytest.mark.parametrize("kind", THINKERS)
def test_a_thinking_model_thinks_before_a_forced_call_or_json(scripted, kind):
    thinking = "<think>\nA note, then.\n</think>\n\n"
    reply = ask(scripted(f"{thinking}<tool_call>\n{NOTED}\n</tool_call>", kind=kind), tools=[NOTE], must_call=True)
    assert (reply.reasoning, reply.content, reply.finish_reason) == ("A note, then.", "", "tool_calls")
    assert reply.tool_calls == [ToolCall("note", {"text": "hi"})]
    reply = ask(scripted(thinking + '{"text": "hi"}', kind=kind), schema=TEXT)
    assert (reply.reasoning, reply.content) == ("A note, then.", '{"text": "hi"}')


@pytest.mark.parametrize("kind", ["plain", "native"])
@pytest.mark.parametrize(
    ("script", "count"),
    [
        (f"<tool_call>\n{NOTED}\n</tool_call>\n<tool_call>\n{AGAIN}\n</tool_call>", 2),
        (f"<tool_call>[{NOTED}, {AGAIN}]</tool_call>", 2),
        (f"<tool_call>[{NOTED}, {NOTED}]</tool_call>", 1),
        (f"<tool_call>{NOTED}</tool_call>\nThe tool said yes.", 1),
    ],
)
def test_calls_that_the_model_chooses_to_make(scripted, kind, script, count):
    model = scripted(f"Noting.\n{script}", kind=kind)
    reply = ask(model, tools=[NOTE])
    calls = [ToolCall("note", {"text": text}) for text in ("hi", "ho")]
    assert (reply.content, reply.tool_calls) == ("Noting.", calls[:count])


@pytest.mark.parametrize("kind", ["plain", "native"])
def test_a_model_that_would_rather_chat_is_made_to_call(scripted, kind):
    pick = Tool("pick", "", {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"]})
    model = scripted("Hello there.", "<think>Hello there.", kind=kind)
    reply = ask(model, {"max_tokens": 120}, tools=[pick], must_call=True, parallel_calls=False)
    assert (reply.content, reply.tool_calls) == ("", [ToolCall("pick", {"n": 7})])


@pytest.mark.parametrize("kind", ["plain", "native"])
def test_with_tools_and_a_schema_the_model_picks_one(scripted, kind):
    assert ask(scripted(f"<tool_call>{NOTED}</tool_call>", kind=kind), tools=[NOTE], schema=TEXT).tool_calls
    assert ask(scripted('{"text": "<tool_call>"}', kind=kind), tools=[NOTE], schema=TEXT).content[10:15] == "<tool"


def test_a_tag_that_opens_no_call_is_text(scripted):
    assert ask(scripted('Write "<tool_call>" first.'), tools=[NOTE]).content == 'Write "<tool_call>" first.'


def test_a_call_that_is_cut_off_is_no_call(scripted):
    reply = ask(scripted(f"<tool_call>{NOTED}</tool_call>"), {"max_tokens": 16}, tools=[NOTE])
    assert (reply.tool_calls, reply.finish_reason) == ([], "length") and reply.content.startswith("<tool_call>{")


@pytest.mark.parametrize("escape", [lambda text: text, lambda text: json.dumps(text)[1:-1]], ids=["bare", "escaped"])
def test_latex_arrives_intact(scripted, escape):
    latex = r"\boxed{\frac{\sqrt{2}}{3} \times \pi}"
    arguments = f'{{"text": "{escape(latex)}"}}'
    assert json.loads(ask(scripted(arguments), schema=TEXT).content) == {"text": latex}
    reply = ask(scripted(f'<tool_call>{{"name": "note", "arguments": {arguments}}}</tool_call>'), tools=[NOTE])
    assert reply.tool_calls == [ToolCall("note", {"text": latex})]


def test_keys_that_the_schema_does_not_list_are_not_written(scripted):
    assert ask(scripted('{"text": "hi", "extra": 1}'), schema=TEXT).content == '{"text": "hi"}'


def test_what_cannot_be_done_is_refused_by_name(scripted):
    model = scripted()
    for schema, cause in [
        ({"type": "array", "uniqueItems": True}, "enforced: Unimplemented.*uniqueItems"),
        ({"type": "object", "properties": [1]}, "properties"),
        ({"enum": {1, 2}}, "plain JSON"),
    ]:
        with pytest.raises(InputError, match=cause):
            ask(model, schema=schema)
    with pytest.raises(InputError, match="checked"):
        ask(model, {"checked": True}, schema=TEXT)
    nested = TEXT
    for _ in range(2000):
        nested = {"type": "array", "items": nested}
    with pytest.raises(LimitError, match="nested"):
        ask(model, schema=nested)
    for words in (3000, 3_000_000):
        with pytest.raises(ContextError, match="2048"):
            model.complete(Request([Message("user", "word " * words)]))
