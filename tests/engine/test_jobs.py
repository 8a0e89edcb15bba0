"""How a job is steered, and every way in which it ends."""

import copy

import numpy as np
import pytest

from telemath.engine.job import Job
from telemath.errors import InputError, LimitError, TelemathError
from telemath.policy import Force, Policy, Probe, Stop
from telemath.sampling import Sampling
from tests.backends.running import random_tokens
from tests.engine.support import PATIENCE, Witness, held, run

PROMPT = random_tokens(10)


class At(Witness):
    """Takes an action at the reply's nth token, and another when its probe is done."""

    def __init__(self, count, action, then=None):
        super().__init__()
        self._count, self._action, self._then = count, action, then

    def accept(self, token):
        super().accept(token)
        return self._action if len(self.seen) == self._count else None

    def probed(self, tokens):
        super().probed(tokens)
        return self._then


def policy(**members):
    return type("Custom", (Policy,), members)()


def fail(*arguments):
    raise ZeroDivisionError("the caller's own")


def job(*policies, max_tokens=8, **fields):
    return Job(PROMPT, 8, max_tokens, policies=policies, **fields)


@pytest.fixture
def runner(start):
    return start()


@pytest.fixture
def reply(runner):
    return run(runner, job()).tokens


@pytest.mark.parametrize(("length", "most", "written"), [(10, 0, 0), (10, 1, 1), (1020, None, 4), (1023, 99, 1)])
def test_a_reply_ends_at_its_limit_or_the_contexts(runner, length, most, written):
    outcome = run(runner, Job(random_tokens(length), 4, most))
    assert (len(outcome.tokens), outcome.widths, outcome.reason) == (written, [4] * written, "length")


def test_a_reply_ends_with_its_end_token_which_has_no_text(start, vocabulary, reply):
    ending, seen = copy.copy(vocabulary), []
    ending.eos = frozenset([reply[3]])
    outcome = run(start(vocabulary=ending), job(on_token=seen.append))
    assert (outcome.tokens, outcome.reason) == (reply[: reply.index(reply[3]) + 1], "stop")
    assert [token.id for token in seen] == outcome.tokens and seen[-1].text == ""


def test_forced_tokens_count_toward_the_limit_and_take_no_pass(runner, vocabulary, reply):
    seen = []
    outcome = run(runner, job(At(1, Force(vocabulary.encode("é and more"))), max_tokens=5, on_token=seen.append))
    assert (outcome.tokens, outcome.passes) == ([reply[0], *vocabulary.encode("é a")], 1)
    assert [token.forced for token in seen] == [False, True, True, True, True]
    assert "".join(token.text for token in seen).endswith("é a")


def test_a_stop_wins_and_otherwise_the_first_policy_does(runner, reply):
    outcome = run(runner, job(At(2, Force([1])), At(2, Stop("enough"))))
    assert (outcome.tokens, outcome.reason) == (reply[:2], "enough")
    assert run(runner, job(At(2, Force([1])), At(2, Force([2])), max_tokens=3)).tokens == [*reply[:2], 1]
    assert run(runner, job(Policy(), policy(width=3), policy(width=5))).widths == [3] * 8


def test_all_masks_apply(runner):
    masks = [policy(allowed=lambda _: np.arange(258) % 2 == 0), policy(allowed=lambda _: np.ones(5, bool))]
    outcome = run(runner, job(*masks, max_tokens=60, sampling=Sampling(temperature=9, seed=0)))
    assert set(outcome.tokens) == {0, 2, 4}


def test_ids_that_the_tokenizer_lacks_are_never_written(runner, vocabulary):
    tokens = run(runner, job(max_tokens=600, sampling=Sampling(temperature=99, seed=0))).tokens
    assert vocabulary.size - 9 < max(tokens) < vocabulary.size < runner.backend.vocab_size


def test_a_probe_leaves_the_reply_as_it_was(runner, reply):
    asker = At(3, Probe([1, 2], 4))
    outcome = run(runner, job(asker))
    assert (outcome.tokens, outcome.probe_tokens) == (reply, 6)
    assert [seen[0] for seen in asker.probes[0][1]] == run(runner, Job([*PROMPT, *reply[:3], 1, 2], 8, 4)).tokens


def test_a_probe_can_end_early_and_then_stop_or_force(runner, reply):
    outcome = run(runner, job(At(3, Probe([], 4, until=lambda text: True), then=Stop("sure"))))
    assert (outcome.tokens, outcome.reason, outcome.probe_tokens) == (reply[:3], "sure", 1)
    assert run(runner, job(At(3, Probe([1], 2), then=Force([7])))).tokens[:4] == [*reply[:3], 7]


def test_a_probe_with_no_room_in_the_context_sees_nothing(runner):
    asker = At(1, Probe([1] * 9, 4))
    assert len(run(runner, Job(random_tokens(1020), 8, policies=[asker])).tokens) == 4
    assert asker.probes == [(1, [])]


def test_unseeded_requests_differ(runner):
    hot = Sampling(temperature=5)
    assert run(runner, job(sampling=hot, max_tokens=20)).tokens != run(runner, job(sampling=hot, max_tokens=20)).tokens


FAILING = {
    "start": (lambda: job(policy(start=fail)), ZeroDivisionError, "own"),
    "allowed": (lambda: job(policy(allowed=fail)), ZeroDivisionError, "own"),
    "accept": (lambda: job(policy(accept=fail)), ZeroDivisionError, "own"),
    "until": (lambda: job(At(2, Probe([1], 2, fail))), ZeroDivisionError, "own"),
    "probed": (lambda: job(policy(accept=lambda *_: Probe([1], 2), probed=fail)), ZeroDivisionError, "own"),
    "listener": (lambda: job(on_token=fail), ZeroDivisionError, "own"),
    "width": (lambda: job(policy(width=9)), InputError, "widths"),
    "opening": (lambda: job(policy(start=lambda _: Force([-1]))), InputError, "token ids"),
    "forced": (lambda: job(At(2, Force([999]))), InputError, "token ids"),
    "probe": (lambda: job(At(2, Probe([999], 2))), InputError, "token ids"),
    "mask": (lambda: job(policy(allowed=lambda _: np.zeros(258, bool))), TelemathError, "allow no token"),
}


@pytest.mark.parametrize("cause", FAILING)
def test_a_failing_job_spares_its_batch(runner, reply, cause):
    failing, kind, message = FAILING[cause]
    with held(runner):
        before, failed, after = map(runner.submit, (job(), failing(), job()))
    with pytest.raises(kind, match=message):
        failed.result(PATIENCE)
    assert before.result(PATIENCE).tokens == after.result(PATIENCE).tokens == reply


def test_a_failing_backend_fails_its_jobs_and_the_runner_goes_on(runner, reply):
    runner.backend.failure = MemoryError("none left")
    with pytest.raises(MemoryError):
        run(runner, job())
    runner.backend.failure = None
    assert run(runner, job()).tokens == reply


def test_a_cancelled_job_keeps_what_it_wrote(runner, reply):
    cancelled = job(max_tokens=500, speculate=False, on_token=lambda _: setattr(cancelled, "cancelled", True))
    outcome = run(runner, cancelled)
    assert (outcome.tokens, outcome.reason) == (reply[:1], "cancelled")


def test_jobs_that_are_cancelled_while_they_wait_never_run(runner):
    with held(runner):
        assert runner.submit(job()).cancel()
        future = runner.submit(job(cancelled=True))
    assert (future.result(PATIENCE).tokens, future.result().reason, runner.backend.rows) == ([], "cancelled", 1)


def test_a_job_that_waits_for_a_cancelled_jobs_prompt_runs_it_itself(runner):
    prompt = random_tokens(600)
    with held(runner):
        first = Job(prompt, 8, 4)
        runner.submit(job(max_tokens=1, on_token=lambda _: setattr(first, "cancelled", True)))
        futures = runner.submit(first), runner.submit(Job(prompt, 8, 4))
    assert [future.result(PATIENCE).reason for future in futures] == ["cancelled", "length"]


def test_closing_fails_what_is_left_and_refuses_more(runner):
    future = runner.submit(job(max_tokens=500, on_token=lambda _: runner.close()))
    with pytest.raises(TelemathError, match="released"):
        future.result(PATIENCE)
    with pytest.raises(TelemathError, match="released"):
        runner.submit(job())


@pytest.mark.parametrize(
    ("prompt", "width", "kind", "message"),
    [
        ([1] * 1024, 8, LimitError, "1024 tokens.*context of 1024"),
        ([], 8, InputError, "at least one token"),
        ([1, 267], 8, InputError, "0 to 266"),
        ([-1], 8, InputError, "0 to 266"),
        ([1], 16, InputError, "widths.*not 16"),
    ],
)
def test_a_bad_job_is_refused_at_once(runner, prompt, width, kind, message):
    with pytest.raises(kind, match=message):
        runner.submit(Job(prompt, width))
