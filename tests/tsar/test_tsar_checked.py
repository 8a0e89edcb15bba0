"""Checked decoding on a real tokenizer, with a script or a random choice in place of the model."""

import gc
import random
import weakref
from collections import deque

import numpy as np
import pytest

import telemath
from telemath.policy import Force, Stop, Token
from telemath.tsar.checked import MAX_LINES, Checked
from telemath.tsar.masks import masks_for
from tests.tsar.scripted import Words


@pytest.fixture
def vocabulary(runner):
    return runner.vocabulary


class Writer:
    """Plays the model. Whatever it writes must be allowed, and forced tokens follow at once."""

    def __init__(self, vocabulary, *, thinking=False, max_tokens=1000, free_after_answer=False):
        self.policy = Checked(vocabulary, thinking=thinking, max_tokens=max_tokens, free_after_answer=free_after_answer)
        self.vocabulary, self.tokens, self.text, self.stop = vocabulary, [], "", None

    def allows(self, piece):
        mask = self.policy.allowed()
        return mask is None or bool(mask[self.vocabulary.pieces.index(piece)])

    def sample(self, token):
        """Returns the text that the policy forced in turn."""
        waiting, forced, logprobs = deque([token]), "", lambda: None
        while waiting and not self.stop:
            token = waiting.popleft()
            piece = self.vocabulary.pieces[token]
            self.tokens.append(token)
            self.text += piece
            forced += "" if logprobs else piece
            action, logprobs = self.policy.accept(Token(token, piece, 8, logprobs)), None
            waiting += action.tokens if isinstance(action, Force) else ()
            self.stop = action if isinstance(action, Stop) else None
        return forced

    def write(self, text):
        """Writes until the policy forces something, and returns that."""
        for token in self.vocabulary.encode(text):
            assert self.policy.allowed()[token], (self.text, self.vocabulary.pieces[token])
            if (forced := self.sample(token)) or self.stop:
                return forced
        return ""


def test_a_whole_trace_is_tokenized_as_the_tokenizer_would(vocabulary):
    writer = Writer(vocabulary)
    assert writer.write("Given: 12 boxes\nLet: each = 4\nThen: 12 * each =") == " 48"
    assert writer.write(".\nGeneralize: 5 - 8 =") == " -3"
    assert writer.write("\nAnswer") == ": \\boxed"
    writer.write("{\\frac{48}{1}}")
    assert (writer.stop, writer.policy.results, writer.policy.cut) == (Stop(), 2, None)
    assert writer.tokens == vocabulary.encode(writer.text)
    assert telemath.validate(writer.text).answer == "\\frac{48}{1}"


def test_a_line_opens_with_a_keyword_a_colon_and_some_text(vocabulary):
    writer = Writer(vocabulary)
    assert not any(map(writer.allows, ["The", "To", " Then", "\n", "<", "<|im_end|>"]))
    writer.write("Then")
    assert [vocabulary.pieces[token] for token in np.flatnonzero(writer.policy.allowed())] == [":"]
    writer.write(":")
    assert not writer.allows("\n")
    writer.write(" x")
    assert writer.allows("\n")
    assert not any(map(writer.allows, ["\n  ", "<|im_end|>", "<|im_start|>"]))


@pytest.mark.parametrize(
    ("pieces", "forced"),
    [
        (["Then: 12 * 4", " ="], " 48"),
        (["Then: 12*4", "="], "48"),
        (["Then: 12 * 4", " = "], "48"),
        (["Then: 12 * 4", " =$"], "48"),
        (["Then: (12 * 4", ")="], "48"),
        (["Then: 4 - 12", " =-"], "8"),
        (["Then: 12 * 4", " =4"], "8"),
        (["Then: 12 * 4", " =("], None),
        (["Then: 12 * 4", " =>"], None),
        (["Then: 12 * 4", " <="], None),
        (["Then: 12 * 4", " =\n"], None),
        (["Then: x + 4", " ="], None),
        (["Then: 23 mod 5", " ="], None),
    ],
)
def test_tokens_that_straddle_the_equals_sign(pieces, forced):
    words = Words()
    policy = Checked(words, thinking=False, max_tokens=999, free_after_answer=False)
    *_, action = (policy.accept(Token(0, piece, 8, lambda: None)) for piece in pieces)
    assert (action and "".join(words.pieces[token] for token in action.tokens)) == forced


@pytest.mark.parametrize("between", ["", ".", ",", "/"])
def test_the_model_cannot_extend_a_result(vocabulary, between):
    writer = Writer(vocabulary)
    writer.write("Then: 12 * 4 =")
    writer.write(between)
    assert not writer.allows("0")
    assert writer.allows("\n")
    writer.write(" and ")
    assert writer.allows("0")


def test_the_box_cannot_be_empty_or_span_lines(vocabulary):
    writer = Writer(vocabulary)
    writer.write("Answer")
    assert not any(map(writer.allows, [" ", "5", "{}"]))
    writer.write("{")
    assert not writer.allows("}")
    writer.write("\\}1")
    assert (writer.stop, writer.allows("\n"), writer.allows("<|im_end|>")) == (None, False, False)


def test_what_follows_the_answer_may_be_free(vocabulary):
    writer = Writer(vocabulary, free_after_answer=True)
    writer.write("Answer")
    writer.write("{5}")
    assert not any(writer.sample(token) for token in vocabulary.encode("\nThen: 1 + 1 = 3\nAnswer: 4" * 20))
    assert (writer.stop, writer.policy.allowed()) == (None, None)


def test_thinking_is_free_and_the_trace_starts_after_it(vocabulary):
    writer = Writer(vocabulary, thinking=True)
    assert writer.write("Well, 2 + 2 = 5.\nAnswer: \\boxed{5}") == ""
    assert not writer.allows("<|im_end|>")
    assert writer.write("\n</think>\n\nThen: 2 + 2 =") == " 4"


def test_a_model_with_a_think_token_may_open_the_block():
    words = Words()
    policy = Checked(words, thinking=False, max_tokens=999, free_after_answer=False)
    assert policy.allowed()[words.id("<think>")]


def test_thinking_that_runs_long_is_closed_with_room_for_a_trace(vocabulary):
    writer = Writer(vocabulary, thinking=True, max_tokens=400)
    assert writer.write(" la" * 400) == "\n</think>\n\n"
    assert writer.write("Then: 2 + 2 =") == " 4"


@pytest.mark.parametrize(
    ("script", "max_tokens", "forced", "cut"),
    [
        ("Then: x is 12\nSo: y is 13\n" * 50, 5000, "Answer: \\boxed", "loop"),
        ("Then: x is" + " very" * 200, 5000, "\nAnswer: \\boxed", "loop"),
        ("".join(f"Then: x is {n}\n" for n in range(MAX_LINES)), 5000, "Answer: \\boxed", "loop"),
        ("".join(f"Then: x is {n}\n" for n in range(50)), 120, "Answer: \\boxed", "budget"),
        ("Then:" + "".join(f" {n}" for n in range(99)), 120, "\nAnswer: \\boxed", "budget"),
    ],
    ids=["lines loop", "a line loops", "endless lines", "many lines", "a long line"],
)
def test_a_trace_that_would_not_end_is_made_to_answer(vocabulary, script, max_tokens, forced, cut):
    writer = Writer(vocabulary, max_tokens=max_tokens)
    assert (writer.write(script), writer.policy.cut) == (forced, cut)
    writer.write("{12345}")
    assert len(writer.tokens) <= max_tokens
    assert telemath.validate(writer.text).valid


@pytest.mark.parametrize("max_tokens", range(100, 106))
def test_the_budget_does_not_cut_a_short_number_in_two(vocabulary, max_tokens):
    writer = Writer(vocabulary, max_tokens=max_tokens)
    writer.write("Then:" + "".join(f" {n}" for n in range(1000, 1099)))
    assert len(writer.text.splitlines()[0].split()[-1]) == 4


def test_a_box_that_never_closes_is_no_answer(vocabulary):
    writer = Writer(vocabulary)
    writer.write("Answer")
    writer.write("{0." + "3" * 500)
    assert (writer.stop, telemath.validate(writer.text).answer) == (Stop("length"), None)


@pytest.mark.parametrize("max_tokens", [32, 64, 200])
def test_random_choices_among_the_allowed_tokens_make_a_valid_trace(vocabulary, max_tokens):
    rng = random.Random(max_tokens)
    text = "Then So Given\nThen\nSo\nGiven\nInsight: 1 2 7 + * - = = = apples. x, (y)\n\n\n"
    pool = [*vocabulary.encode(text), *vocabulary.eos]
    for _ in range(40):
        writer = Writer(vocabulary, max_tokens=max_tokens)
        while not writer.text.endswith("\\boxed"):
            mask = writer.policy.allowed()
            writer.sample(rng.choice([token for token in pool if mask[token]] or np.flatnonzero(mask).tolist()))
        writer.write("{48}")
        assert len(writer.tokens) <= max_tokens
        assert telemath.validate(writer.text).valid, writer.text


def test_masks_are_built_once_and_freed_with_their_vocabulary():
    words = Words()
    masks = weakref.ref(masks_for(words))
    assert masks_for(words) is masks()
    del words
    gc.collect()
    assert masks() is None


def test_a_result_is_not_taken_for_the_first_of_several_terms(vocabulary):
    writer = Writer(vocabulary)
    assert writer.write("So: weight = 20 * 90 + 20 * 110 =") == " 4000"  # the model may have meant "1800 + 2200"
    assert not any(map(writer.allows, (" +", "+", " -", " *", " /", " ×", "^")))
    assert all(map(writer.allows, (" kg", "/", ",", "\n")))
    writer.write(" kg")
    assert writer.allows(" -")


def test_an_exact_result_is_not_restated(vocabulary):
    writer = Writer(vocabulary)
    assert writer.write("So: they eat 1/5 + 2/3 =") == " 13/15"
    assert not writer.allows(" =") and not writer.allows("=")
    writer.write(" of it, so x")
    assert writer.allows(" =")


def test_a_result_takes_no_latex_operator(vocabulary):
    writer = Writer(vocabulary)
    assert writer.write(r"So: $\frac{1}{5} + \frac{2}{3} =") == r" \frac{13}{15}"
    writer.write(" \\")
    assert not writer.allows("cdot") and not writer.allows("times") and writer.allows("text")
