"""Reading the user's calibration data."""

import json

import pytest
from huggingface_hub import constants
from tokenizers.processors import TemplateProcessing

from telemath.errors import InputError
from telemath.quantize.calibration import read_from
from tests.quant.tiny import byte_tokenizer

LINES = [f"Row {n}: the café sold {n * 37 % 101} buns." for n in range(400)]
TEXT = "".join(f"{line}\n" for line in LINES)


def json_lines(rows):
    return "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows)


@pytest.fixture
def tokenizer():
    return byte_tokenizer()


@pytest.fixture
def read(tmp_path, tokenizer):
    def read(name, content, tokens=2048):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_from(str(tmp_path / name), tokenizer, tokens)

    return read


@pytest.mark.parametrize(("tokens", "calibrated", "held"), [(1024, 4, 1), (2100, 8, 2), (6144, 24, 3), (10**6, 47, 3)])
def test_text_is_cut_into_sequences_and_some_are_held_out(read, tokenizer, tokens, calibrated, held):
    text, stream = read("a.txt", TEXT, tokens), tokenizer.encode(TEXT)
    sequences = [stream[start : start + 256] for start in range(0, len(stream) - 255, 256)]
    assert sorted(text.held_out) == sorted(sequences[: 8 * held : 8])
    assert text.calibration == [sequence for sequence in sequences if sequence not in text.held_out][:calibrated]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff" + TEXT.replace("\n", "\r\n")),
        ("a.md", TEXT),
        ("a.JSONL", "\ufeff" + json_lines({"id": "x", " Text": line} for line in LINES).replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps([{"text": line} for line in LINES], indent=2)),
        ("a.jsonl", json_lines({"question": a, "answer": b} for a, b in zip(LINES[::2], LINES[1::2], strict=True))),
        ("a.jsonl", json_lines({"turns": [{"value": line}], "note": None} for line in LINES)),
    ],
    ids=["windows", "markdown", "text column", "array", "all columns", "nested"],
)
def test_the_same_text_in_any_form_gives_the_same_tokens(read, name, content):
    assert read(name, content) == read("plain.txt", TEXT)


def test_a_data_set_is_read_from_its_training_split(read, tmp_path, tokenizer, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    (folder := tmp_path / "set").mkdir()
    for split, lines in (("train", LINES), ("test", LINES[::-1])):
        (folder / f"{split}.jsonl").write_text(json_lines({"text": line} for line in lines), "utf-8")
    assert read_from(str(folder), tokenizer, 2048) == read("plain.txt", TEXT)
    with pytest.raises(InputError, match="nobody/nothing:en: it is neither a file nor"):
        read_from("nobody/nothing:en", tokenizer, 2048)


def test_conversations_take_the_models_chat_form(read, tokenizer):
    rows = [{"messages": [{"role": " User", "content": "Hi"}, {"role": "assistant", "content": x}]} for x in LINES]
    opening = tokenizer.decode(read("a.jsonl", json_lines(rows)).held_out[-1])
    assert opening.startswith(f"<s>user\nHi</s><s>assistant\n{LINES[0]}</s><s>user\n")

    tokenizer.chat_template = "{{ raise_exception('roles must alternate') }}"
    with pytest.raises(InputError, match="chat template refuses a conversation: roles must alternate"):
        read("a.jsonl", json_lines(rows))


def test_a_start_token_opens_every_sequence_and_is_nowhere_else(read, tokenizer):
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    text = read("a.jsonl", json_lines({"text": line} for line in LINES))
    assert {(len(tokens), tokens[0], tokens.count(256)) for tokens in text.calibration + text.held_out} == {
        (256, 256, 1)
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "", "has 0 tokens"),
        ("a.txt", "x" * 1279, "has 1279 tokens, and calibration needs 1280"),
        ("a.txt", TEXT.encode("cp1252"), "not UTF-8"),
        ("a.txt", TEXT.encode("utf-16"), "not UTF-8"),
        ("a.txt", ("x" * 2000).encode("utf-16-le"), "null character"),
        ("a.jsonl", '{"text": "a"}\n{"text": ', "row 2 is not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n"b"', "row 2 is not a JSON object"),
        ("a.jsonl", '{"text": "\\ud83d"}', "surrogate"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": "\\ud83d"}]}', "surrogate"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": null}]}', '"messages" must be'),
        ("a.jsonl", '{"messages": "hello"}', '"messages" must be'),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_file_that_cannot_be_used_is_refused_by_name(read, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(name, content)


@pytest.mark.parametrize(("name", "message"), [("typo.txt", "no such file"), ("./typo", "no such file"), ("", "empty")])
def test_a_missing_file_is_not_sought_on_the_hub(tokenizer, name, message):
    with pytest.raises(InputError, match=message):
        read_from(name, tokenizer, 2048)
