from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from telemath.engine.sampler import sample
from telemath.errors import TelemathError
from telemath.sampling import Sampling

LOGITS = np.log([0.1, 0.4, 0.2, 0.3]).astype(np.float32)


def draws(logits, count, masks=(), **settings):
    sampling = Sampling(**{"temperature": 1, "seed": 0, **settings})
    return [sample(np.asarray(logits, np.float32), sampling, position, (), masks) for position in range(count)]


@pytest.mark.parametrize(
    ("settings", "odds"),
    [
        ({}, {0: 1, 1: 4, 2: 2, 3: 3}),
        ({"temperature": 0.5}, {0: 1, 1: 16, 2: 4, 3: 9}),
        ({"top_k": 2}, {1: 4, 3: 3}),
        ({"top_k": 99}, {0: 1, 1: 4, 2: 2, 3: 3}),
        ({"top_p": 0.69}, {1: 4, 3: 3}),
        ({"top_p": 0.71}, {1: 4, 2: 2, 3: 3}),
        ({"top_k": 3, "top_p": 0.75}, {1: 4, 3: 3}),  # 7/9 of what top-k leaves
        ({"temperature": 0.5, "top_p": 0.8}, {1: 16, 3: 9}),  # 25/30 after the temperature
        ({"masks": [np.array([True, False, True, True])], "top_k": 2}, {2: 2, 3: 3}),
        ({"masks": [np.ones(2, bool), np.ones(9, bool)]}, {0: 1, 1: 4}),
    ],
)
def test_tokens_are_drawn_in_proportion(settings, odds):
    counts = Counter(draws(LOGITS, 1500, **settings))
    assert counts.keys() == odds.keys()
    expected = [1500 * share / sum(odds.values()) for share in odds.values()]
    assert chisquare([counts[token] for token in odds], expected).pvalue > 0.001


@pytest.mark.parametrize("settings", [{"temperature": 0}, {"temperature": 1e-310}, {"top_k": 1}, {"top_p": 1e-9}])
def test_the_extremes_are_greedy(settings):
    assert set(draws(LOGITS, 20, **settings)) == {1}


def test_ties_go_to_the_lower_token():
    assert draws([0, 5, 5, 5], 1, temperature=0) == [1]
    assert set(draws([0, 5, 5, 5], 50, top_k=2)) == {1, 2}


def test_top_p_reaches_far_into_a_flat_distribution():
    assert 780 <= max(draws(np.zeros(1000), 300, top_p=0.8)) < 800


@pytest.mark.parametrize(
    ("logits", "history", "chosen"),
    [
        ([4, 2.1], [0], 1),
        ([4, 1.9], [0, 0, 0], 0),  # once, however often the token was seen
        ([-1, -1.9], [0], 1),
        ([-1, -2.1], [0], 0),
        ([4, 2.1], [1, 7], 0),
    ],
)
def test_the_repetition_penalty_halves_or_doubles(logits, history, chosen):
    logits = np.array(logits, np.float32)
    logits.flags.writeable = False
    assert sample(logits, Sampling(repetition_penalty=2), 0, history) == chosen


def test_a_draw_depends_on_the_seed_and_the_position_alone():
    flat = np.zeros(1000, np.float32)
    first = draws(flat, 20, seed=7)
    assert sample(flat, Sampling(temperature=1, seed=7), 13, ()) == first[13]
    for seed in (0, 6, 8, -7, 2**70):
        assert len(set(first) & set(draws(flat, 20, seed=seed))) < 4


@pytest.mark.parametrize("logits", [[0, np.nan], [np.inf, 0], [-np.inf, -np.inf]])
def test_logits_that_are_not_finite_are_an_error(logits):
    with pytest.raises(TelemathError, match="not finite"):
        draws(logits, 1, temperature=0)
