import math

import pytest

from telemath.engine.drafting import Drafter, Experience, Pace


def drafted(vocabulary, prompt, reply, experience=None):
    asked, written = vocabulary.encode(prompt), vocabulary.encode(reply)
    drafter = Drafter(experience or Experience(vocabulary), len(asked), 0)
    return "".join(vocabulary.pieces[token] for token, _ in drafter.draft(asked + written, 10, 0.02))


def test_text_that_is_being_copied_is_drafted(runner):
    draft = drafted(runner.vocabulary, "Repeat: the quick brown fox jumps over a dog\n", "the quick brown")
    assert draft.startswith(" fox jumps")


def test_a_result_is_drafted_before_it_has_ever_been_seen(runner):
    assert drafted(runner.vocabulary, "Solve it.\n", "Then: cost = 37 * 21 =").startswith(" 777")


def test_an_earlier_reply_is_drafted_from(runner):
    vocabulary, experience = runner.vocabulary, Experience(runner.vocabulary)
    tokens = vocabulary.encode("Name them.\nMercury Venus Earth Mars Jupiter")
    earlier = Drafter(experience, 4, 0)
    earlier.draft(tokens[:4], 10, 0.02)
    earlier.finish(tokens)
    assert drafted(vocabulary, "Again.\n", "Mercury Venus Earth", experience).startswith(" Mars")
    assert not drafted(vocabulary, "Again.\n", "Mercury Venus Earth").startswith(" Mars")


@pytest.mark.parametrize(("free_rows", "drafts"), [(1, 0), (3, 3), (9, 6)])
def test_drafts_follow_the_price_of_a_row(free_rows, drafts):
    pace = Pace()
    for rows in [1, 2, 4, 6] * 50:
        pace.add(rows, 0.003 * math.hypot(free_rows, rows))
    chances = [0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05]
    least = pace.choose(chances, sequences=1, rows=1)
    assert sum(chance >= least for chance in chances) == drafts


def test_a_large_batch_drafts_nothing():
    assert Pace().least_chance(sequences=32, rows=32) > 1
