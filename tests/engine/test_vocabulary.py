import json

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from telemath.engine.vocabulary import Vocabulary
from telemath.errors import ModelError
from tests.backends.running import random_tokens
from tests.quant.tiny import END, byte_tokenizer


def sentencepiece_tokenizer():
    """Like Llama 2's: it puts a space before a text, and spells unknown characters in bytes."""
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "▁a"]
    codec = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, [("▁", "a")], byte_fallback=True))
    codec.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    codec.decoder = decoders.Sequence(steps)
    return PreTrainedTokenizerFast(tokenizer_object=codec, eos_token="</s>")


@pytest.fixture(params=[byte_tokenizer, sentencepiece_tokenizer])
def vocabulary(request, tmp_path):
    request.param().save_pretrained(tmp_path)
    return Vocabulary(tmp_path)


@pytest.mark.parametrize("text", ["a", " a", "  b a", "\n\na", "é中😀 a", ""])
def test_encoded_text_continues_a_reply_exactly(vocabulary, text):
    tokens = vocabulary.encode("b") + vocabulary.encode(text)
    assert "".join(map(vocabulary.decoder(), tokens)) == "b" + text


def test_a_character_comes_whole_with_its_last_byte(vocabulary):
    tokens = vocabulary.encode("中")
    assert list(map(vocabulary.decoder(), tokens)) == ["", "", "中"]
    assert [vocabulary.pieces[token] for token in tokens] == ["\ufffd"] * 3


def test_pieces_keep_their_leading_space(vocabulary):
    assert "".join(vocabulary.pieces[token] for token in vocabulary.encode(" a b")) == " a b"


def test_stray_bytes_do_not_end_a_reply(vocabulary):
    stray = vocabulary.encode("中")[0]
    tokens = [*vocabulary.encode("é"), stray, *vocabulary.encode(" a bé")]
    assert "".join(map(vocabulary.decoder(), tokens)) == "é\ufffd a bé"
    for seed in range(30):
        tokens = random_tokens(40, seed, vocabulary.size) + vocabulary.encode(" a b")
        assert "".join(map(vocabulary.decoder(), tokens)).endswith(" a b")


def test_every_declared_end_token_counts(tmp_path):
    byte_tokenizer().save_pretrained(tmp_path)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 5]}), "utf-8-sig")
    assert Vocabulary(tmp_path).eos == {END, 0, 5}
    (tmp_path / "generation_config.json").write_text("{")
    with pytest.raises(ModelError, match=r"generation_config\.json"):
        Vocabulary(tmp_path)
