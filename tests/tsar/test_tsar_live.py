"""The policies on the generation loop, with a real model."""

import pytest

import telemath
from telemath.engine.job import Job
from telemath.lang.styles import messages
from telemath.policy import Force, Policy
from telemath.tsar import Tsar
from telemath.tsar.checked import Checked
from telemath.tsar.settings import AutoExit, AutoPrecision

QUESTION = "A baker fills 37 trays with 24 buns each, and sells 159 buns. How many are left?"
THINKING = "We compute 6 * 8 = 48. So the answer is 48.\n\nWait, 8 * 6 = 48 too. So the answer is 48.\n\nWait"


class Dictate(Policy):
    """Starts the reply, since a model this small does not reconsider by itself."""

    def __init__(self, tokens):
        self.tokens = tokens

    def start(self):
        return Force(self.tokens)


def generate(runner, chat, max_tokens, precision="auto", early_exit="auto", *, think=False, others=(), speculate=True):
    vocabulary = runner.vocabulary
    prompt = vocabulary.tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    card = runner.backend.card
    tsar = Tsar(precision, early_exit, card=card, vocabulary=vocabulary, thinking=think, max_tokens=max_tokens)
    tokens = vocabulary.encode(prompt + "<think>\n" * think)
    job = Job(tokens, tsar.prompt_width, max_tokens, policies=[*others, tsar], speculate=speculate)
    outcome = runner.submit(job).result()
    return vocabulary.tokenizer.decode(outcome.tokens, skip_special_tokens=True), outcome, tsar.report()


def ask(question):
    return [{"role": "user", "content": question}]


def checked(runner, max_tokens, thinking=False):
    return Checked(runner.vocabulary, thinking=thinking, max_tokens=max_tokens, free_after_answer=False)


def test_a_checked_trace_is_exact_and_runs_below_the_safe_width_with_or_without_drafts(runner):
    chat, precision = messages(QUESTION, shots=2), AutoPrecision(floor_kl=runner.backend.card.widths[5].kl, safe_kl=0)
    policy = checked(runner, 120)
    text, outcome, report = generate(runner, chat, 120, precision, others=[policy])
    verdict = telemath.validate(text)
    assert (verdict.valid, list(verdict.problems), outcome.reason) == (True, [], "stop"), text
    assert policy.results > 0
    assert [thought["text"] for thought in report["thoughts"]] == text.splitlines()
    assert report["mean_bits"] == sum(outcome.widths) / len(outcome.widths)
    assert (outcome.widths[0], min(outcome.widths)) == (8, 5)
    assert generate(runner, chat, 120, precision, others=[checked(runner, 120)], speculate=False)[::2] == (text, report)


def test_chat_stays_at_the_safe_width(runner):
    _, outcome, report = generate(runner, ask("Say hello."), 8)
    assert set(outcome.widths) == {runner.backend.card.narrowest(0.02)}
    assert (report["thoughts"], report["exit"]) == ([], None)


def test_a_probe_decides_the_exit_and_leaves_no_mark_on_the_reply(runner):
    def think(early_exit):
        dictate = Dictate(runner.vocabulary.encode(THINKING))
        return generate(runner, ask("What is 6 * 8?"), 100, 8, early_exit, think=True, others=[dictate])

    text, outcome, report = think(AutoExit(gap=0, agreement=1, threshold=0.3, reserve=0))
    thought, closing, _ = text.partition("\n\nOkay, I think I have finished thinking.\n</think>\n\n")
    assert (closing != "", thought.startswith(THINKING), thought.endswith("Wait,")) == (True, True, True), text
    assert report["exit"] == "probe"
    assert report["probe_tokens"] == outcome.probe_tokens > 0

    text, outcome, report = think(AutoExit(gap=0, agreement=1, threshold=1, reserve=0))
    assert (text, report["exit"]) == (think(None)[0], None)
    assert report["probe_tokens"] == outcome.probe_tokens > 0


@pytest.mark.parametrize("early_exit", ["auto", "nothinking", None])
def test_an_open_think_block_still_ends_in_an_answer(runner, early_exit):
    others = [checked(runner, 80, thinking=True)]
    text, outcome, _ = generate(runner, messages(QUESTION, shots=2), 80, 8, early_exit, think=True, others=others)
    assert (text.count("</think>"), outcome.reason) == (1, "stop")
    assert telemath.validate(f"<think>{text}").valid, text
