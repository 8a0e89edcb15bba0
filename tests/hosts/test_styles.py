import pytest

from telemath import grade, validate
from telemath.errors import InputError
from telemath.lang.keywords import KEYWORDS
from telemath.lang.styles import STYLES, demos, messages


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("shots", [0, 4, 8])
def test_only_the_last_message_depends_on_the_question(style, shots):
    *prefix, last = messages("What is {x}?", style, shots)
    assert prefix == messages("Another", style, shots)[:-1]
    assert [turn["role"] for turn in prefix] == ["system", *["user", "assistant"] * shots]
    assert last == {"role": "user", "content": "What is {x}?"}


@pytest.mark.parametrize("style", STYLES)
def test_every_style_solves_the_same_problems_without_false_arithmetic(style):
    for demo, reference in zip(demos(style, 8), demos("telemathlang", 8), strict=True):
        assert demo.question == reference.question
        assert grade(demo.reasoning, reference.answer)
        assert "arithmetic" not in {problem.code for problem in validate(demo.reasoning).problems}


def test_telemathlang_demos_are_faultless_and_shorter_than_cot():
    for terse, wordy in zip(demos("telemathlang", 8), demos("cot", 8), strict=True):
        assert validate(terse.reasoning).problems == ()
        assert len(terse.reasoning) < len(wordy.reasoning)


def test_demos_go_beyond_word_problems():
    assert any("\nA. " in demo.question for demo in demos(shots=4))
    assert any("\\frac" in demo.answer for demo in demos(shots=8))


def test_the_rules_name_every_keyword():
    assert all(keyword in messages("?", shots=0)[0]["content"] for keyword in KEYWORDS)


@pytest.mark.parametrize("settings", [{"style": "terse"}, {"shots": 9}, {"shots": -1}, {"shots": "4"}])
def test_unknown_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        messages("?", **settings)
