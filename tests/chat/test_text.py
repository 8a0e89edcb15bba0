"""The parsers of streamed text, which must not care where the text is cut."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from telemath.engine.chat import Delta, Message, Request, Settings, Tool, ToolCall
from telemath.engine.chat.latex import Backslashes, mend
from telemath.engine.chat.reader import Reader

seeded = settings(derandomize=True, max_examples=300, deadline=None)
TOOLS = [Tool("f", "", {})]
CALL = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
OTHER, BOTH = CALL.replace("{}", '{"x": 1}'), [ToolCall("f", {}), ToolCall("f", {"x": 1})]


def read(pieces, *, thinking=False, stop=(), **options):
    events = []
    reader = Reader(
        Request([Message("user", "?")], Settings(stop=stop), **options), thinking=thinking, emit=events.append
    )
    for piece in pieces:
        reader.feed(piece)
    reader.finish()
    for part in ("reasoning", "content"):
        assert "".join(e.text for e in events if isinstance(e, Delta) and e.part == part) == getattr(reader, part)
    return reader.reasoning, reader.content, reader.tool_calls


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("  plain \n", {}, ("", "  plain \n", [])),
        ("\n<think>\na b\n</think>\n\nc", {}, ("a b", "c", [])),
        ("a</think>c <think>d</think>", {"thinking": True}, ("a", "c <think>d</think>", [])),
        ("<thi", {}, ("", "<thi", [])),
        ("a </thi", {"thinking": True}, ("a </thi", "", [])),
        ("a\nb</think>\n\nc\nd", {"thinking": True, "stop": "\n"}, ("a\nb", "c", [])),
        ("one ENough END two", {"stop": ["END"]}, ("", "one ENough ", [])),
        ("one EN", {"stop": ["END"]}, ("", "one EN", [])),
        (CALL, {}, ("", CALL, [])),
        (f"Sure.\n{CALL}\n{OTHER} It is 5. {CALL}", {"tools": TOOLS}, ("", "Sure.", BOTH)),
        (CALL + CALL + OTHER, {"tools": TOOLS}, ("", "", [ToolCall("f", {})])),
        (CALL + OTHER, {"tools": TOOLS, "parallel_calls": False}, ("", "", [ToolCall("f", {})])),
        ("<tool_call>[]</tool_call>\nNo need.", {"tools": TOOLS}, ("", "No need.", [])),
        (CALL[:35], {"tools": TOOLS}, ("", CALL[:35], [])),
        (
            CALL.replace("{}", '{"x": "</tool_call>"}'),
            {"tools": TOOLS},
            ("", "", [ToolCall("f", {"x": "</tool_call>"})]),
        ),
        (
            '{"x": "<tool_call> END"}',
            {"tools": TOOLS, "schema": {}, "stop": "END"},
            ("", '{"x": "<tool_call> END"}', []),
        ),
    ],
)
def test_reply_is_divided(text, options, expected):
    assert read(list(text), **options) == expected


_FRAGMENTS = ["<think>", "</think>", "<", "</", "think", ">", "a", "b", "ab", " ", "\n", CALL, "<tool_call>", "é"]


@seeded
@given(st.lists(st.sampled_from(_FRAGMENTS), max_size=12), st.booleans(), st.sampled_from([[], TOOLS]))
def test_cuts_make_no_difference(pieces, thinking, tools):
    options = {"thinking": thinking, "tools": tools, "stop": ["aab", "b\n"]}
    text = "".join(pieces)
    assert read(pieces, **options) == read([text], **options) == read(list(text), **options)


@seeded
@given(st.text("ab", max_size=20), st.text("ab", min_size=1, max_size=4))
def test_content_is_what_precedes_the_stop_string(text, stop):
    assert read(list(text), stop=stop)[1] == text.partition(stop)[0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"\frac{1}{2} \boxed{3} \right)", r"\frac{1}{2} \boxed{3} \right)"),
        (r"2 \times \theta \neq \text{x}", r"2 \times \theta \neq \text{x}"),
        (r"\sqrt{\pi} \( \, \underline{x}", r"\sqrt{\pi} \( \, \underline{x}"),
        (r"\\frac \\\frac", r"\frac \\frac"),
        (r"one\nnext\ttab\r\n\"q\" \u00e9a", 'one\nnext\ttab\r\n"q" éa'),
    ],
)
def test_latex_survives_json(written, meant):
    assert json.loads(mend(f'"{written}"')) == meant


@seeded
@given(st.lists(st.sampled_from(["\\", "f", "rac", "n", "t", "imes", "u", "00", "e9", " ", '"', "{"]), max_size=12))
def test_streamed_mending_equals_whole(pieces):
    backslashes = Backslashes()
    assert "".join(map(backslashes.feed, pieces)) + backslashes.flush() == mend("".join(pieces))
