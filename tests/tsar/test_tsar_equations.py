"""Each equation of the paper against values worked out by hand."""

from collections import Counter

import pytest

from telemath.lang.keywords import KEYWORDS
from telemath.tsar import precision
from telemath.tsar.confidence import Reading, Transitions, confidence, split_words, stable
from telemath.tsar.phases import DEFAULT, PAPER, PHASE_OF_KEYWORD
from telemath.tsar.progress import Progress
from telemath.tsar.settings import AutoPrecision, Confidence, PaperExit, PaperPrecision
from telemath.tsar.thoughts import segment
from tests.tsar.scripted import CARD, WORDS, Run, card, logprobs, tsar


@pytest.mark.parametrize(
    ("text", "thoughts"),
    [
        ("It is 4. Wait, is it? Alternatively 5.", ["It is 4.", "Wait, is it?", "Alternatively 5."]),
        ("It is 4\n\nwait\nno", ["It is 4", "wait\nno"]),
        ("They wait, but not long. Waiting is dull. Butter melts.", None),
        ("It is 4.Wait is a field name.", None),
        ("Wait, a block may open with one.", None),
        ("It is 4. Hmm. Wait, no.", ["It is 4.", "Hmm. Wait, no."]),
        ("Try\n```\nwait for it\n```\nWait, no.", ["Try\n```\nwait for it\n```", "Wait, no."]),
        ("It is 4.</think>Four. Wait, no.", ["It is 4."]),
    ],
)
def test_eq3_splits_at_whole_words_that_start_a_sentence(text, thoughts):
    assert [thought for _, thought in segment(text, thinking=True)] == (thoughts or [text])


@pytest.mark.parametrize(
    ("text", "paper", "default"),
    [
        ("Recall the theorem: a = b", "PF", "PF"),  # PF 2, SC 1
        ("Check, verify: 1 + 2 + 3 + 4", "SC", "SV"),  # SV 2 against SC 3, or 1 if each cue counts once
        ("Compute it, then check", "SV", "SV"),  # a tie goes to the later phase
        ("The problem asks for a sum", "PD", "PD"),
        ("The final answer is -3", "CF", "CF"),  # CF 2, SC 1
        ("Using costs, show it", "PD", "PD"),  # "sin", "cos" and "how" are only parts of words, so there is no cue
    ],
)
def test_eq4_takes_the_phase_with_most_cues(text, paper, default):
    assert (PAPER(text, "PD"), DEFAULT(text, "PD")) == (paper, default)


def test_every_keyword_states_a_phase():
    assert set(PHASE_OF_KEYWORD) == set(KEYWORDS)


def test_eq5():
    assert precision.target(base=4, alpha=2, beta=1.5, progress=5 / 20, confidence=0.6) == pytest.approx(4 - 0.5 + 0.6)


@pytest.mark.parametrize(("bits", "width"), [(0.3, 2), (3.49, 3), (3.5, 4), (4.9, 4), (5, 6), (7.2, 8), (40, 8)])
def test_eq5_rounds_to_a_stored_width(bits, width):
    assert precision.nearest(bits, [2, 3, 4, 6, 8]) == width


def progress(phase, entropy, **finished):
    return Progress(phase, Counter(finished), [Reading(entropy, even=2.0)])


def test_algorithm1_lowers_the_width_only_when_confident_and_never_raises_it():
    schedule = precision.Paper(PaperPrecision(), CARD)
    widths = [schedule.width]
    for step in (
        progress("SC", 0.4, PD=1),  # C = .24 + .56 = .8;  3.5 - .05 + .2 = 3.65
        progress("SC", 1.2, SC=20),  # C = .24 + .28 = .52, under tau_p, though 3.5 - 1 + .48 - .25 = 2.73
        progress("SC", 0.4, PD=2, SC=2),  # 3.5 - .2 + .2 - .25 * 2/4 = 3.375
        progress("PF", 0.4, SC=5),  # C = .77;  4 - .25 + .23 = 3.98, which is no lower
        progress("CF", 0.0, SC=60),  # C = .97;  3 - 3 + .03, under the floor
    ):
        schedule.thought(step)
        widths.append(schedule.width)
    assert widths == [4, 4, 4, 3, 3, 2]


@pytest.mark.parametrize(
    ("step", "width"),
    [
        (progress("SC", 0.4), 4),  # C = .8;  -.7 + .4 = -.3
        (progress("SC", 1.2), 5),  # C = .52;  -.7 + .96 = .26, so 4.52 bits
        (progress("SC", 1.2, SC=4), 4),  # less .25 * 4/20, so 4.42
        (progress("SC", 2.0, SC=900), 5),  # C = .24;  -.7 - .25 + 1.52 = .57: progress stops at 1
        (progress("PF", 0.4), 6),  # C = .77;  .5 + .46
        (progress("SV", 0.4), 5),  # C = .74;  -.2 + .52 = .32
    ],
)
def test_auto_places_eq5_between_the_floor_and_the_safe_width(step, width):
    schedule = precision.Auto(AutoPrecision(), CARD)
    schedule.thought(step)
    assert schedule.width == width


def test_the_paper_preset_on_a_checkpoint_without_its_widths():
    assert tsar("paper", card=card(w6=0.01, w8=0.001)).prompt_width == 6


def test_eq6_sums_over_the_split_words_alone():
    row = logprobs({"Wait": 0.5, " But": 0.25, "So": 0.25})
    assert split_words(WORDS).read(row).entropy == pytest.approx(0.693147)  # 1/2 ln 2 + 1/4 ln 4


def test_eq6_counts_a_shared_first_token_once():
    reading = Transitions(WORDS, ["Hold on", "Hold it"]).read(logprobs({"Hold": 0.5}))
    assert (reading.entropy, reading.even) == pytest.approx((0.346574, 0.693147), abs=1e-6)


def test_eq7():
    settings = Confidence(omega1=0.4, omega2=0.6, h_base=2.0)
    assert confidence(settings, "SV", Reading(0.5, even=9.0)) == pytest.approx(0.4 * 0.6 + 0.6 * 0.75)
    assert confidence(settings, "SV", Reading(5.0, even=9.0)) == pytest.approx(0.4 * 0.6)
    assert confidence(Confidence(), "CF", Reading(1.0, even=4.0)) == pytest.approx(0.3 * 0.9 + 0.7 * 0.75)


def test_stability():
    assert stable([0.1, 0.8, 0.9, 0.7], window=3, spread=0.25)
    assert not stable([0.1, 0.8, 0.9, 0.7], window=4, spread=0.25)
    assert not stable([0.8, 0.8], window=3, spread=0.25)


THINKING = "We compute 6 * 8 = 48. Hmm, that holds. The answer is 48. Wait, let me see."
# At "Wait", H = ln 2 of an even ln 7, so the certainty is .6438, and C = .3 * .9 + .7 * .6438 = .7207.
ODDS = {THINKING.index("Wait"): {" Wait": 0.5, " But": 0.5}}


@pytest.mark.parametrize(
    ("changes", "exits"),
    [({}, True), ({"tau_e": 0.721}, False), ({"t_min": 2}, False), ({"spread": 0.35}, False), ({"window": 5}, False)],
)
def test_eq8_needs_every_condition(changes, exits):
    settings = PaperExit(**{"tau_e": 0.72, "t_min": 1, "spread": 0.36} | changes)
    run = Run(tsar("paper", settings, thinking=True), THINKING, ODDS)
    assert run.column("confidence")[1] == 0.721
    assert run.report["exit"] == ("confidence" if exits else None)


@pytest.mark.parametrize(
    "text",
    [
        "We have a sum. Hmm, a sum. The answer is 48. Wait, let me see.",  # nothing was computed
        "We compute 6 * 8 = 48. Hmm, the answer is 48. Is that correct? Wait, let me see.",  # it ends in a doubt
    ],
)
def test_eq8_waits_for_the_phase_to_complete(text):
    assert Run(tsar("paper", "paper", thinking=True), text).forced is None
