"""What is shared and what waits, counted in rows and passes."""

import numpy as np
import pytest

from telemath.backends.base import Run
from telemath.engine.job import Job
from telemath.engine.prefixes import MAX_ENTRIES, Prefixes
from telemath.errors import InputError, LimitError
from telemath.sampling import Sampling
from tests.backends.running import logits_of, random_tokens
from tests.engine.support import PATIENCE, held, run, together

PROMPT = random_tokens(200)


def plain(prompt, width=8, max_tokens=4, **fields):
    return Job(prompt, width, max_tokens, speculate=False, **fields)


def test_samples_of_one_prompt_share_its_pass(start):
    runner = start()
    outcomes = together(runner, [plain(PROMPT, sampling=Sampling(temperature=1, seed=seed)) for seed in range(8)])
    assert runner.backend.rows == 1 + 199 + 8 * 4
    assert [outcome.cached_tokens for outcome in outcomes] == [0] + [199] * 7
    assert len({tuple(outcome.tokens) for outcome in outcomes}) == 8


def test_a_prefix_is_reused_only_at_its_own_width(start):
    runner = start()
    assert [run(runner, plain(PROMPT, width)).cached_tokens for width in (4, 8, 4, 8, 5)] == [0, 0, 199, 199, 0]
    assert [outcome.cached_tokens for outcome in together(runner, [plain(PROMPT, w) for w in (2, 3, 2)])] == [0, 0, 199]


def test_a_prefix_is_reused_as_far_as_it_matches_and_holds_no_reply(start):
    runner = start()
    reply = run(runner, plain(PROMPT)).tokens
    assert run(runner, plain([*PROMPT[:77], 256, *PROMPT[78:]])).cached_tokens == 77
    assert run(runner, plain(PROMPT[:100])).cached_tokens == 99
    assert run(runner, plain([*PROMPT, *reply, 1])).cached_tokens == 199


def test_the_least_recently_used_prefix_goes_first(backend):
    prefixes, cache = Prefixes(), backend.new_cache()
    backend.forward([Run(cache, [1, 2], [8, 8], 0)])
    for first in range(MAX_ENTRIES + 1):
        prefixes.add(np.array([first, 0]), 8, cache)
        assert prefixes.longest(np.array([0]), 8)
    assert prefixes.evict()
    assert [first for first in range(MAX_ENTRIES + 1) if not prefixes.longest(np.array([first]), 8)] == [1, 2]


def test_a_long_prompt_does_not_stall_a_stream(start):
    runner, futures, passes = start(), [], []

    def listen(token):
        passes.append(len(runner.backend.passes))
        if len(passes) == 3:
            futures.append(runner.submit(plain(random_tokens(900))))

    run(runner, plain([1, 2], max_tokens=100, on_token=listen))
    assert futures[0].done()
    assert passes == list(range(1, 101))
    assert max(sum(rows.count for rows in runs) for runs in runner.backend.passes) <= 80


def test_more_jobs_than_a_pass_takes_all_finish(start, backend, vocabulary):
    runner, prompts = start(), [[n, n + 1, n + 2] for n in range(150)]
    for prompt, outcome in zip(prompts, together(runner, [plain(prompt) for prompt in prompts]), strict=True):
        rows = logits_of(backend, prompt + outcome.tokens, 8)[2:-1, : vocabulary.size]
        assert outcome.tokens == rows.argmax(axis=1).tolist()
    assert len(runner.backend.passes) < 30


def test_a_job_that_cannot_fit_fails_alone(start, backend):
    runner = start(backend.cache_bytes([], [256]))
    with held(runner):
        futures = [runner.submit(plain(random_tokens(length))) for length in (20, 900, 30)]
    with pytest.raises(LimitError, match=r"900 tokens .* TELEMATH_MEMORY_MB"):
        futures[1].result(PATIENCE)
    assert [futures[n].result(PATIENCE).reason for n in (0, 2)] == ["length", "length"]


def test_the_budget_is_read_from_the_environment(start, backend, monkeypatch):
    monkeypatch.setenv("TELEMATH_MEMORY_MB", "1")
    runner = start()
    together(runner, [plain(random_tokens(300, seed), max_tokens=20) for seed in range(8)])
    assert runner.backend.peak_bytes <= 1 << 20 < backend.cache_bytes([], [8 * 300])
    for setting in ("0", "-5", "1.5", "2GB"):
        monkeypatch.setenv("TELEMATH_MEMORY_MB", setting)
        with pytest.raises(InputError, match="TELEMATH_MEMORY_MB"):
            start()


def test_a_job_that_gave_up_its_cache_waits_for_room(start, backend):
    """If it tried again at once, it would run the same tokens over and over, and slow the rest."""
    runner = start(backend.cache_bytes([], [1000]))
    together(runner, [plain(random_tokens(50, seed), max_tokens=400) for seed in range(4)])
    assert 4 * 450 < runner.backend.rows < 2 * 4 * 450
