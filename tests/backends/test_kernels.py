"""The compiled decoder on this processor: right answers, and the same bits however the work is divided."""

import os
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from telemath.backends.base import Run
from telemath.backends.cpu.backend import Decoder
from telemath.backends.cpu.threads import thread_count
from telemath.errors import InputError
from tests.backends.running import logits_of, random_tokens
from tests.backends.synthetic import WIDTHS, check_forward, check_product, random_shape, random_weights

# Each kind of matrix has kernels of its own, which are slow to compile, so the rarer kinds get fewer widths.
KINDS = [([64], False, WIDTHS), ([128], False, WIDTHS), ([32], True, (1, *WIDTHS))]
KINDS += [([32], False, (3, 8)), ([64], True, (3, 8)), ([128], True, (3, 8))]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("groups", "offsets", "widths"), KINDS)
def test_the_matrix_product_is_exact(tmp_path, seed, groups, offsets, widths):
    check_product(tmp_path, [seed, *groups, offsets], *groups, offsets, widths)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("groups", "offsets", "widths"), [*KINDS[:3], ([32, 64, 128], True, (3, 8)), ([32, 64, 256], False, (3, 8))]
)
def test_a_forward_pass_matches_numpy(tmp_path, seed, groups, offsets, widths):
    check_forward(tmp_path, [seed, *groups, offsets], groups, offsets, widths)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    """Wide enough for each matrix to be cut into several tasks."""
    rng = np.random.default_rng(0)
    sizes = {"hidden_size": 500, "mlp_size": 700, "heads": 6, "kv_heads": 2, "head_size": 64, "vocab_size": 1000}
    return random_weights(tmp_path_factory.mktemp("wide"), rng, random_shape(rng).model_copy(update=sizes), [64], False)


@pytest.fixture(scope="module")
def decoder(weights):
    with closing(Decoder(weights)) as decoder:
        yield decoder


def test_a_row_is_the_same_beside_other_sequences_and_widths(decoder):
    rng = np.random.default_rng(0)
    texts = [random_tokens(length, length) for length in (1, 2, 63, 64, 65, 130, 200)]
    widths = [rng.choice(WIDTHS, len(text)).tolist() for text in texts]
    alone = [logits_of(decoder, *each) for each in zip(texts, widths, strict=True)]

    caches = [decoder.new_cache() for _ in texts]
    while unfinished := [n for n in rng.permutation(len(texts)) if len(caches[n]) < len(texts[n])]:
        runs = []
        for n in unfinished:
            span = slice(len(caches[n]), len(caches[n]) + rng.choice([1, 1, 2, 5, 60]))
            runs.append(Run(caches[n], texts[n][span], widths[n][span], int(rng.integers(len(texts[n][span]) + 1))))
        for n, run, logits in zip(unfinished, runs, decoder.forward(runs), strict=True):
            assert_array_equal(logits, alone[n][len(run.cache) - run.outputs : len(run.cache)])


@pytest.mark.parametrize("threads", [1, 2, 3, 8])
def test_logits_are_the_same_at_any_thread_count(weights, decoder, monkeypatch, threads):
    monkeypatch.setenv("TELEMATH_THREADS", str(threads))
    tokens, widths = random_tokens(140), [3, 4, 8, 6] * 35
    expected = logits_of(decoder, tokens, widths)
    with closing(Decoder(weights)) as other:
        cache = other.new_cache()
        assert_array_equal(other.forward([Run(cache, tokens[:135], widths[:135], 135)])[0], expected[:135])
        for n in range(135, 140):
            assert_array_equal(other.forward([Run(cache, [tokens[n]], [widths[n]])])[0][0], expected[n])


@pytest.mark.parametrize("shared", [1, 63, 64, 65, 128, 140])
def test_forks_never_see_each_others_tokens(decoder, shared):
    prefix, parent = random_tokens(140), decoder.new_cache()
    decoder.forward([Run(parent, prefix, [4] * 140, 0)])
    keeper, caches = parent.fork(), [parent, parent.fork(), parent.fork().fork()]
    endings = [random_tokens(6, seed) for seed in (1, 2, 3)]
    for cache in caches:
        cache.trim(shared)
    for half in (slice(3), slice(3, 6)):
        outputs = decoder.forward([Run(cache, end[half], [4] * 3) for cache, end in zip(caches, endings, strict=True)])

    for ending, logits in zip(endings, outputs, strict=True):
        assert_array_equal(logits[0], logits_of(decoder, prefix[:shared] + ending, 4)[-1])
    assert_array_equal(decoder.forward([Run(keeper, [7], [4])])[0][0], logits_of(decoder, [*prefix, 7], 4)[-1])


def test_memory_counts_shared_tokens_once_and_bounds_growth(decoder):
    cache = decoder.new_cache()
    decoder.forward([Run(cache, random_tokens(100), [4] * 100, 0)])
    both = [cache, cache.fork()]
    assert decoder.cache_bytes(both) == decoder.cache_bytes([cache]) > 0

    most = decoder.cache_bytes(both, [30, 1])
    decoder.forward([Run(both[0], random_tokens(30), [4] * 30, 0), Run(both[1], [1], [4], 0)])
    assert decoder.cache_bytes([cache]) < decoder.cache_bytes(both) <= most
    cache.trim(0)
    assert decoder.cache_bytes([cache]) == 0


@pytest.mark.parametrize(("token", "width"), [(-1, 4), (1000, 4), (1, 9), (1, 0), (1, -1)])
def test_a_run_that_would_read_out_of_bounds_is_refused_whole(decoder, token, width):
    caches = decoder.new_cache(), decoder.new_cache()
    with pytest.raises(InputError, match=r"Token ids|widths"):
        decoder.forward([Run(caches[0], [1], [4]), Run(caches[1], [1, token], [4, width])])
    assert [len(cache) for cache in caches] == [0, 0]


def test_each_narrower_width_reads_a_plane_less(weights):
    sizes = np.diff([weights.bytes_read(width) for width in WIDTHS])
    matrices = [matrix for block in [*weights.layers, weights.ends] for matrix in block.matrices.values()]
    assert set(sizes) == {sum(matrix.weights(8).size for matrix in matrices) // 8}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity on this system")
def test_the_thread_count_follows_affinity(monkeypatch):
    monkeypatch.delenv("TELEMATH_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    assert 1 <= thread_count() <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("TELEMATH_THREADS", setting)
    with pytest.raises(InputError, match="TELEMATH_THREADS"):
        thread_count()
