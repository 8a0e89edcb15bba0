"""A reply depends on its own request alone, whatever else the engine does to go faster or to save memory."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from telemath.engine.job import Job
from telemath.engine.sequence import Sequence
from telemath.sampling import Sampling
from tests.backends.running import random_tokens
from tests.engine.support import Restless, Witness, assert_follows_the_model, run, together

SHARED = random_tokens(150)
PROMPTS = [
    (SHARED, 8),
    (SHARED, 4),
    (SHARED + random_tokens(50, 1), 8),
    (SHARED[:65], 8),
    (SHARED[:70] + random_tokens(9, 2), 4),
    ([5], 3),
]
SAMPLINGS = [
    Sampling(),
    Sampling(temperature=0.7, seed=1),
    Sampling(temperature=1, top_k=20, top_p=0.9, repetition_penalty=1.2, seed=2),
]


def jobs(speculate):
    return [
        Job(prompt, width, 48, SAMPLINGS[(index + shift) % 3], [policy()], speculate)
        for index, (prompt, width) in enumerate(PROMPTS)
        for shift, policy in ((0, Witness), (0, Restless), (1, Restless))
    ]


@pytest.fixture
def check(backend, vocabulary):
    def check(jobs, outcomes):
        for job, outcome in zip(jobs, outcomes, strict=True):
            assert (len(outcome.tokens), outcome.reason) == (48, "length")
            assert len(job.policies[0].probes) == 6 * isinstance(job.policies[0], Restless)
            assert_follows_the_model(backend, vocabulary, job, outcome)
        return outcomes

    return check


def test_alone_with_a_cold_cache(start, check):
    outcomes = check(work := jobs(speculate=False), [run(start(), job) for job in work])
    assert not any(outcome.cached_tokens for outcome in outcomes)
    assert len({width for outcome in outcomes for width in outcome.widths}) == 7


def test_in_a_batch_and_then_with_a_warm_cache(start, check):
    runner = start()
    check(work := jobs(speculate=False), together(runner, work))
    assert max(map(len, runner.backend.passes)) == len(work)
    warm = check(work := jobs(speculate=False), together(runner, work))
    assert [outcome.cached_tokens for outcome in warm] == [len(job.prompt) - 1 for job in work]


def test_with_speculation(start, check):
    """Each job is run twice, since an earlier reply makes good drafts."""
    runner, work = start(), jobs(speculate=True)
    check(work, together(runner, work))
    outcomes = check(work := jobs(speculate=True), [run(runner, job) for job in work])
    sampled = sum(bool(logprobs) for job in work for _, _, logprobs in job.policies[0].seen)
    assert sum(outcome.passes for outcome in outcomes) < 0.8 * sampled


def test_from_many_threads(start, check):
    runner, work = start(), jobs(speculate=True)
    with ThreadPoolExecutor(6) as pool:
        check(work, list(pool.map(lambda job: run(runner, job), work)))


@pytest.mark.parametrize("speculate", [False, True])
def test_under_a_memory_budget(start, check, backend, speculate):
    budget = backend.cache_bytes([], [512])
    runner, work = start(budget), jobs(speculate)
    check(work, together(runner, work))
    assert 0 < runner.backend.peak_bytes <= budget


def test_after_giving_up_a_cache(start, backend, vocabulary):
    """Short prompts are all admitted, and their long replies then outgrow the budget."""
    budget = backend.cache_bytes([], [512])
    runner = start(budget)
    work = [Job([n, n], 4, 200, SAMPLINGS[n], [Restless()]) for n in range(3)]
    for job, outcome in zip(work, together(runner, work), strict=True):
        assert len(outcome.tokens) == 200
        assert_follows_the_model(backend, vocabulary, job, outcome)
    assert sum(rows.start == 0 for runs in runner.backend.passes for rows in runs) > 1 + len(work)
    assert runner.backend.peak_bytes <= budget


@pytest.mark.parametrize("right", range(9))
def test_with_drafts_that_are_right_up_to_any_point(start, backend, vocabulary, right):
    """Which drafts the loop tries depends on timing, so here one sequence is given them directly."""
    reply = run(start(), Job(SHARED[:60], 8, 48, policies=[Restless()], speculate=False)).tokens
    job = Job(SHARED[:60], 8, 48, policies=[Restless()])
    sequence = Sequence(job, backend.new_cache(), vocabulary, backend.context, backend.widths)
    sequence.start()
    while not sequence.reason:
        current, upcoming = sequence.probe or sequence, reply[len(sequence.tokens) - 60 :]
        drafts = [] if sequence.probe else [*upcoming[:right], *[0] * 8][:8]
        current.advance(backend.forward([current.run(current.waiting, drafts)])[0], drafts)
        if sequence.probe and sequence.probe.reason:
            sequence.finish_probe()
    assert sequence.outcome().tokens == reply
    assert_follows_the_model(backend, vocabulary, job, sequence.outcome())
