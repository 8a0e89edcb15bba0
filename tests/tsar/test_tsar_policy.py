import json
import random
from itertools import pairwise

import pytest

from telemath.errors import InputError
from telemath.policy import Token
from telemath.tsar.exits import thinking_loop
from telemath.tsar.settings import AutoExit, AutoPrecision, PaperExit, PmpdPrecision, S1Exit
from telemath.tsar.thoughts import segment
from tests.tsar.scripted import WORDS, Run, card, cut, sampled, tsar

TRACE = (
    "Given: 6 trays of 8\nLet: n be the total\nThen: n = 6 * 8 = 48\n\nSo: 48 buns\nCheck: 48 / 8 = 6\n"
    "Therefore: 48\nAnswer: \\boxed{48}\nAnything else?"
)
THINKING = (
    "The problem asks for a product. Hmm, compute 6 * 8 = 48. But recall the theorem, since it applies.\n\n"
    "However, 8 * 6 = 48. The answer is 48.\n\nWait, let me check that again. Wait, it is correct."
)
FINISH = "\n\nOkay, I think I have finished thinking.\n</think>\n\n"
SURE, UNSURE = ("{48}", 0.99), ("{48}", 0.94)


def changes(widths):
    return [width for index, width in enumerate(widths) if not index or width != widths[index - 1]]


def test_the_width_follows_the_keywords_and_does_not_flip_between_lines():
    run = Run(tsar(), TRACE)
    assert run.column("phase") == ["PD", "PF", "SC", "SC", "SV", "CF", "CF"]
    assert run.column("bits") == [4, 5, 4, 4, 4, 4, 4]
    assert changes(run.widths) == [6, 4, 5, 4, 6]
    assert run.column("text") == [line for line in TRACE.splitlines()[:-1] if line]
    assert run.column("tokens")[0] == len(cut("Given: 6 trays of 8\n"))
    assert run.report["mean_bits"] == sum(run.widths) / len(run.widths)
    assert json.loads(json.dumps(run.report)) == run.report


def test_low_confidence_raises_the_width_for_that_line_alone():
    torn = dict.fromkeys(["Given", "Let", "Then", "So", "Check", "Verify", "Case", "Answer"], 1 / 8)
    assert Run(tsar(), TRACE, {TRACE.index("So:"): torn}).column("bits")[2:5] == [4, 5, 4]


@pytest.mark.parametrize(
    "text",
    [
        "Let me explain. So, wait: it depends.\nThen we eat.",
        "Answer: Paris, which lies on the Seine.",
        "Here is a list.\nCheck: the oil\nThen: the tyres",
        "```yaml\ngiven: 1\nthen: 2\n```",
        '<tool_call>\n{\n"given": 1,\n"then": 2}\n</tool_call>',
        "Write <think> to open a block. Wait, and close it.",
        "ha " * 1000,
    ],
)
def test_chat_code_and_tool_calls_run_at_the_safe_width_and_are_never_cut(text):
    run = Run(tsar(max_tokens=12), text)
    assert (set(run.widths), run.forced, run.report["thoughts"]) == ({6}, None, [])


def test_prose_around_and_within_a_trace_is_not_reasoning():
    policy = tsar()
    run = Run(policy, "Sure.\n- **given:** 3\nNow for some words\n2. Then：3 + 1 = 4\nA remark\n")
    assert run.column("phase") == ["PD", "SC"]
    assert changes(run.widths) == [6, 4, 6, 4]
    assert (policy.phase, policy.width) == (None, 6)


@pytest.mark.parametrize(("thinking", "opening"), [(True, ""), (False, "<think>\n"), (False, "\n<think>")])
def test_a_think_block_is_found_whoever_opens_it(thinking, opening):
    policy = tsar(thinking=thinking)
    run = Run(policy, f"{opening}{THINKING}\n</think>\n\nGiven: it is 48")
    assert run.column("phase") == ["PD", "SC", "PF", "SC", "SV", "SV"]
    assert run.column("bits") == [6, 4, 4, 5, 4, 4]  # each is set by the thought before
    assert run.column("text")[-1] == "Wait, it is correct."
    assert (policy.prompt_width, run.widths[-1], policy.phase) == (6, 6, None)


def test_the_phase_of_a_think_block_follows_its_sentences():
    policy, seen = tsar(thinking=True), []
    for char in "It asks for x. Compute 1 + 1. The answer is 2. </think>":
        policy.accept(sampled(char))
        seen.append(policy.phase)
    assert changes(seen) == ["PD", "SC", "CF", None]


@pytest.mark.parametrize("precision", ["auto", "paper"])
@pytest.mark.parametrize("early_exit", [None, "paper", "deer"])
@pytest.mark.parametrize("text", [TRACE, f"<think>{THINKING}</think>Fine."], ids=["trace", "thinking"])
def test_decisions_are_the_same_however_the_text_is_cut(precision, early_exit, text):
    rng = random.Random(0)
    whole = [thought for _, thought in segment(text)]
    starts = [at for at, char in enumerate(text) if char.isupper()]
    odds = {at: dict.fromkeys(["Wait", "But", "Then", "So"], rng.uniform(0.01, 0.08)) for at in starts}

    def decisions(pieces):
        run = Run(tsar(precision, early_exit), pieces, odds, [UNSURE, SURE])
        # A token may run past the place of an exit, so the thought that was cut off is left out.
        finished = [{**thought, "tokens": None} for thought in run.report["thoughts"] if thought["text"] in whole]
        return finished, run.forced, len(run.probes)

    expected = decisions(list(text))
    assert len(expected[0]) >= 4
    assert (expected[1] is None) == (early_exit is None or (early_exit, text) == ("deer", TRACE))
    for _ in range(25):
        edges = [0]
        while edges[-1] < len(text):
            edges.append(edges[-1] + rng.randint(1, 5))
        assert decisions([text[a:b] for a, b in pairwise(edges)]) == expected


def test_a_fixed_width_runs_everything():
    policy = tsar(3)
    assert (policy.prompt_width, set(Run(policy, TRACE).widths)) == (3, {3})


def test_a_fixed_width_must_be_stored():
    with pytest.raises(InputError, match=r"no width of 7 bits\. It stores: 2, 3, 4, 5, 6, 8"):
        tsar(7)


@pytest.mark.parametrize(
    ("precision", "checkpoint", "widths"),
    [
        ("auto", card(w4=0.05, w8=0.001), {4, 8}),
        ("auto", card(w3=0.9, w4=0.5), {4}),
        ("auto", card(w3=0.089, w4=0.025, w5=0.017), {4, 5}),  # SmolLM2-1.7B, which loses answers at 3 bits
        (AutoPrecision(floor_kl=0.001), card(w4=0.01, w8=0.001), {4}),
    ],
)
def test_auto_keeps_to_the_card(precision, checkpoint, widths):
    assert set(Run(tsar(precision, card=checkpoint), TRACE).widths) == widths


def test_each_phase_can_have_its_own_width():
    run = Run(tsar({"kind": "phases", "widths": {"PD": 3, "SV": 2}, "other": 6}, None), TRACE)
    assert (
        dict(zip(run.column("phase"), run.column("bits"), strict=True)).items() >= {"PD": 3, "SC": 6, "SV": 2}.items()
    )
    assert run.widths[0] == 6


def test_pmpd_switches_once():
    assert Run(tsar(PmpdPrecision(high=6, low=3, switch_after=2)), "a b c d").widths == [6, 6, 3, 3]


@pytest.mark.parametrize(("phrase", "forced"), [("finished", FINISH), ("final answer", "\n\n**Final Answer**\n")])
def test_both_completion_phrases(phrase, forced):
    policy = tsar("paper", PaperExit(phrase=phrase), thinking=True)
    run = Run(policy, THINKING)
    assert (run.text[-24:], run.forced) == ("The answer is 48.\n\nWait,", forced)
    assert not any(policy.accept(sampled(piece)) for piece in cut(THINKING))  # it exits once


def test_the_paper_exit_ends_a_trace_between_lines():
    run = Run(tsar("paper", "paper"), TRACE)
    assert (run.text.splitlines()[-1], run.forced) == ("Check: 48 / 8 = 6", "Answer: \\boxed")


@pytest.mark.parametrize(
    ("answers", "exits"),
    [
        ([UNSURE, SURE], True),
        ([("{47}", 0.99), SURE, SURE], True),
        ([("{\\frac{1}{2}} so", 0.99)] * 2, True),
        ([UNSURE] * 5, False),  # with its two certain braces counted, the mean would pass
        ([SURE, ("{47}", 0.99)] * 2 + [SURE], False),
        ([("{}", 1.0)] * 5, False),
        ([("{\\frac{1}{2}", 1.0)] * 5, False),
    ],
)
def test_auto_exits_on_a_probable_answer_that_two_probes_give(answers, exits):
    run = Run(tsar(early_exit=AutoExit(gap=0), thinking=True), THINKING, answers=answers)
    assert len(run.probes) == len(answers)
    assert (run.forced, run.report["exit"]) == ((FINISH, "probe") if exits else (None, None))


def test_probe_tokens_are_counted():
    run = Run(tsar(early_exit=AutoExit(gap=0), thinking=True), THINKING, answers=[SURE, SURE])
    assert run.report["probe_tokens"] == 2 * len(cut("\n\n**Final Answer**\n\\boxed{48}"))


def test_auto_probes_only_when_confident_and_not_too_often():
    text = "One two three four. Wait, five. Wait, six. Wait, seven. Wait, eight. Wait, nine."
    torn = dict.fromkeys([" Wait", " But", " Hmm", " However"], 0.25)
    run = Run(tsar(early_exit=AutoExit(gap=6), thinking=True), text, {text.index("Wait, seven"): torn}, [UNSURE] * 2)
    assert [probe.split()[-2] for probe in run.probes] == ["four.", "seven."]


def test_auto_does_not_probe_thinking_that_holds_code():
    assert not Run(tsar(early_exit=AutoExit(gap=0), thinking=True), f"```py\nx = 1\n```\n{THINKING}").probes


def test_deer_probes_at_wait_alone_and_trusts_one_probe():
    run = Run(tsar(8, "deer", thinking=True), THINKING, answers=[UNSURE, SURE])
    assert [probe.split()[-1] for probe in run.probes] == ["Wait,", "Wait,"]
    assert (run.forced, run.report["exit"]) == ("\n</think>\n\n", "probe")


@pytest.mark.parametrize(("early_exit", "max_tokens"), [("auto", 15), (S1Exit(budget=10), 999)])
def test_thinking_is_closed_at_its_budget(early_exit, max_tokens):
    run = Run(tsar(8, early_exit, thinking=True, max_tokens=max_tokens), [" a"] * 50)
    assert (run.text, run.forced, run.report["exit"]) == (" a" * 10, "\n</think>\n\n", "budget")


def test_a_reply_cannot_end_empty_after_the_default_exit():
    policy, (end,) = tsar(thinking=True, max_tokens=15), WORDS.eos
    assert policy.allowed() is None
    Run(policy, [" a"] * 50)
    policy.accept(sampled("\n"))
    assert not policy.allowed()[end] and policy.allowed()[WORDS.id("Answer")]
    policy.accept(sampled("5"))
    assert policy.allowed() is None


def test_a_baseline_may_end_empty():
    policy = tsar(8, S1Exit(budget=10), thinking=True)
    assert Run(policy, [" a"] * 50).forced and policy.allowed() is None


@pytest.mark.parametrize("closing", [["</think>"], ["</", "think", ">"]])
def test_thinking_that_closes_by_itself_at_its_budget_is_left_alone(closing):
    run = Run(tsar(thinking=True, max_tokens=15), [" a"] * 9 + closing + [" b"] * 5)
    assert (run.forced, run.report["exit"]) == (None, None)


def test_thinking_that_loops_is_closed():
    run = Run(tsar(thinking=True), "So it is 5, or is it 6? " * 100)
    assert (run.forced, run.report["exit"]) == (FINISH, "loop")
    assert len(run.text) < 700


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("0.3" + "3" * 700, True),
        ("".join(f"{n} is not it. " for n in range(90)) * 5, True),
        ("".join(f"{n} is not it. " for n in range(90)) * 3, False),
        ("".join(f"Now we try {n}, and find that the remainder is not zero. " for n in range(200)), False),
    ],
    ids=["digit", "paragraph", "too few repeats", "enumeration"],
)
def test_a_loop_is_exact_repetition(text, found):
    loop = thinking_loop()
    loop.feed(text)
    assert loop.found == found


@pytest.mark.parametrize(
    ("thinking", "script", "forced"),
    [(True, "Well", FINISH[2:]), (False, "<think>Well", FINISH[1:]), (False, "Well", None)],
)
def test_nothinking(thinking, script, forced):
    run = Run(tsar(8, "nothinking", thinking=thinking), script)
    assert (run.forced, run.report["exit"]) == (forced, "skipped" if forced else None)


def test_an_exit_that_another_policy_overrides_is_not_reported_and_is_asked_for_again():
    policy = tsar(8, S1Exit(budget=1), thinking=True)
    assert policy.accept(sampled("a"))
    assert policy.accept(Token(WORDS.id("b"), "b", 8)) is None
    assert policy.report()["exit"] is None
    assert policy.accept(sampled("c"))


def test_nothing_is_forced_after_the_end_of_the_reply():
    assert tsar(8, S1Exit(budget=1), thinking=True).accept(sampled("")) is None


def test_the_report_of_an_empty_reply():
    assert tsar(thinking=True).report() == {"mean_bits": 6.0, "exit": None, "thoughts": [], "probe_tokens": 0}
