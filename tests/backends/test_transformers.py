"""Other architectures, through transformers: on CUDA if there is a GPU."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from telemath import backends, validate
from telemath.backends.hf import model as rung
from telemath.dspy import local_lm
from telemath.errors import InputError, ModelError
from telemath.lang.styles import messages
from telemath.langchain import ChatTSAR
from tests.quant.tiny import save_model

pytestmark = pytest.mark.usefixtures("model_cache")
PROMPTS = ["One, two, three, one, two, three, one,", "Hello", "The capital of France, which lies on the Seine, is"]


def greedy(model, prompt, count):
    tokenizer = AutoTokenizer.from_pretrained(model)
    if tokenizer.chat_template:
        chat = [{"role": "user", "content": prompt}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(prompt, return_tensors="pt")
    output = AutoModelForCausalLM.from_pretrained(model).generate(**inputs, max_new_tokens=count, do_sample=False)
    return output[0, inputs.input_ids.shape[1] :].tolist()


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("gemma", {"head_dim": 16}),
        ("gemma3_text", {"head_dim": 16, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}),
        ("mistral", {"sliding_window": 8}),
        ("bloom", {}),
    ],
)
def test_batched_and_drafted_replies_match_generate(tmp_path, kind, fields):
    from telemath.engine.chat import Message, Request, load, release
    from telemath.engine.job import Job

    folder = save_model(tmp_path, kind, tie_word_embeddings=False, vocab_size=258, **fields)
    model = load(folder)
    prompts = [model.template.prompt(Request([Message("user", prompt)])).tokens for prompt in PROMPTS]
    futures = [model.runner.submit(Job(prompt, 16, 24)) for prompt in prompts]
    assert [future.result().tokens for future in futures] == [greedy(folder, prompt, 24) for prompt in PROMPTS]
    assert model.runner.backend.name == "transformers"
    release(folder)


def test_gpt2_matches_generate_in_both_hosts():
    name = "openai-community/gpt2"
    expected = [AutoTokenizer.from_pretrained(name).decode(greedy(name, prompt, 12)) for prompt in PROMPTS]
    llm = ChatTSAR(model=name, max_tokens=12)
    replies = llm.batch(PROMPTS)
    assert [reply.text for reply in replies] == expected
    assert (replies[0].response_metadata["backend"], replies[0].response_metadata["tsar"]["mean_bits"]) == (
        "transformers",
        16,
    )
    assert local_lm(name, max_tokens=12, cache=False)(PROMPTS[2]) == expected[2:]
    llm.release()


def test_policies_work_on_a_chosen_backend(tiny_model):
    llm = ChatTSAR(model=tiny_model, backend="transformers", checked=True, max_tokens=120)
    reply = llm.invoke(messages("What is 6 * 7?", shots=0))
    assert (reply.response_metadata["backend"], validate(reply.text).steps[0].keyword is None) == (
        "transformers",
        False,
    )
    assert ChatTSAR(model=tiny_model, max_tokens=1).invoke("?").response_metadata["backend"] == "cpu"
    llm.release()


@pytest.mark.parametrize(("kind", "fields"), [("mamba", {}), ("lfm2", {"layer_types": ["conv", "full_attention"]})])
def test_a_cache_that_cannot_be_trimmed_is_refused(tmp_path, kind, fields):
    with pytest.raises(ModelError, match="cannot be forked or trimmed"):
        backends.load(save_model(tmp_path, kind, **fields))


def test_a_cache_that_changes_the_output_is_refused(tiny_model, monkeypatch):
    def forgetful(caches):
        batch = gather(caches)
        for layer in batch.layers:
            layer.keys = torch.zeros_like(layer.keys)
        return batch

    gather = rung.gather
    monkeypatch.setattr(rung, "gather", forgetful)
    with pytest.raises(ModelError, match="output then changes"):
        backends.load({"model": tiny_model, "backend": "transformers"})


def test_no_kernel_is_fetched_from_the_hub(tiny_model, monkeypatch):
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, wanted, *rest, **more: asked.append(wanted))
    backends.load({"model": tiny_model, "backend": "transformers"})
    assert asked == [False]


def test_impossible_choices_are_named(tiny_model, tiny_checkpoint):
    for model, cause in [
        ({"model": tiny_checkpoint, "backend": "transformers"}, 'backend="triton"'),
        ({"model": tiny_checkpoint, "device": "cuda"}, 'backend="triton"'),
        ({"model": tiny_model, "device": "quantum"}, "cannot be used"),
        ({"model": tiny_model, "backend": "onnx"}, "must be one of"),
        ("{8: 'a'}", "not valid JSON"),
    ]:
        with pytest.raises(InputError, match=cause):
            backends.load(model)
