import json

import pytest
from typer.testing import CliRunner

from telemath import backends
from telemath.bench import Report, bench, ours, peers
from telemath.bench.contest import Scores
from telemath.bench.peers import Transformers
from telemath.bench.rates import RATES
from telemath.cli import app
from telemath.cli.bench import table
from telemath.errors import InputError
from telemath.quant import texts
from telemath.quant.source import find_source
from tests.conftest import SMALL_MODEL


def report():
    return Report(
        threads=2,
        bandwidth=20e9,
        scores={
            "ours": Scores(False, {"decode-64": [30, 30], "answer": [1, 3]}, [9, 11], [True, False], [4, 5], 5e8, 1e9),
            "decodes fast": Scores(True, {"decode-64": [20, 20], "answer": [10, 30]}),
            "answers fast": Scores(True, {"decode-64": [10, 10], "answer": [4, 6]}),
        },
    )


def test_each_row_is_compared_with_its_own_fastest_peer():
    assert report().speedup("ours", "decode-64") == pytest.approx((1.5, 1.5, 1.5))
    assert report().speedup("ours", "answer") == pytest.approx((2.5, 2, 4))
    assert report().speedup("ours", "prefill") is None


def test_the_table_shows_every_figure():
    cells = [[cell.strip() for cell in line.split("|")[1:3]] for line in table(report()).splitlines()[2:-2]]
    assert dict(cells) == {
        "decode-64, tokens/s (n=2)": "30.0, 1.50x (1.50-1.50)",
        "answer, s (n=2)": "2.00, 2.50x (2.00-4.00)",
        "tokens an answer": "10",
        "right answers": "1/2",
        "mean bits": "4.5",
        "weights read, GB/s": "15.0 (75%)",
        "peak memory, GB": "1.0",
    }


@pytest.mark.parametrize("work", RATES)
def test_prompts_have_the_stated_length_and_prefill_is_never_cached(work):
    rate, tokenizer = RATES[work], texts.load_tokenizer(find_source(SMALL_MODEL))
    first, second = (texts.tokenize(tokenizer, rate.prompt(tokenizer, repeat)) for repeat in range(2))
    assert len(first) == len(second) == rate.context
    assert (first[:8] != second[:8]) == rate.prefill


def test_the_command_times_a_real_model(tmp_path):
    data = tmp_path / "problems.csv"
    data.write_text("question,answer\nWhat is 2 + 3?,5\nWhat is 2 * 4?,8\n")
    options = "--precision 4 --work decode-64 --work answer --repeats 2 --json"
    result = CliRunner().invoke(app, ["bench", "--model", SMALL_MODEL, "--data", str(data), *options.split()])
    scores = json.loads(result.stdout)["scores"]["telemath 4"]
    assert {work: len(samples) for work, samples in scores["samples"].items()} == {"decode-64": 2, "answer": 2}
    assert (scores["bits"], len(scores["right"])) == ([4, 4], 2)
    assert scores["weight_bytes"] == backends.load(SMALL_MODEL).weights.bytes_read(4)


def test_the_transformers_peer_answers_the_same_from_its_prefix_cache():
    peer = Transformers(find_source(SMALL_MODEL))
    france, italy = ([{"role": "user", "content": f"What is the capital of {name}?"}] for name in ("France", "Italy"))
    assert "Paris" in peer.chat(france, 10)[0].text
    assert ["Rome" in reply.text for reply in peer.chat(italy, 10, copies=2)] == [True, True]


def test_unknown_work_is_refused():
    with pytest.raises(InputError, match="Unknown work decode-65"):
        bench(backends.locate(SMALL_MODEL), [ours(SMALL_MODEL, 4)], [], ["decode-65"])


def test_an_unknown_peer_is_refused():
    result = CliRunner().invoke(app, ["bench", "--model", SMALL_MODEL, "--transformers", "--peer", "vllm"])
    assert str(result.exception) == "There is no peer 'vllm'. These options give: 'transformers'."


def test_a_missing_peer_file_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"draft\.gguf is not a file"):
        list(peers(tmp_path, [], tmp_path / "draft.gguf"))
