"""The real chat templates of Qwen3 and R1-Distill, from trl's copies, on the real loop with a scripted backend."""

from importlib.metadata import distribution

import pytest

from telemath.engine.chat import Message, Request, Settings, Tool, ToolCall
from telemath.engine.chat.model import Model
from telemath.lang.styles import messages
from telemath.tsar.exits import FINISHED
from telemath.tsar.settings import AutoExit
from tests.chat.scripted import ScriptedBackend, save_tokenizer

QWEN_TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>")
R1_TAGS = ("<think>", "</think>", "<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>")
ENDINGS = {
    "qwen3": "<|im_start|>assistant\n",
    "qwen3_thinking_2507": "<|im_start|>assistant\n<think>\n",
    "deepseek_r1_distill": "<｜Assistant｜><think>\n",
    "deepseek_r1_distill_v2": "<｜Assistant｜>",  # as first released: the model writes the tag itself
}
QUESTION = [Message("user", "What is 6 * 8?")]
ADD = Tool("add", "Adds two numbers.", {"type": "object", "properties": {"a": {"type": "integer"}}})
THINKING = "<think>\nWe compute 6 * 8 = 48. So the answer is 48.\n\nWait,"
WHOLE = f"{THINKING} 8 * 6 = 48 too.\n</think>\n\n"


class Backend(ScriptedBackend):
    """Finds the assistant's turn by either family's marker."""

    def _logits(self, tokens):
        marker, header = self._ids.get("<｜Assistant｜>"), self.tokenizer.encode("<|im_start|>assistant\n")
        return super()._logits([new for token in tokens for new in (header if token == marker else [token])])


@pytest.fixture(scope="module", params=ENDINGS)
def model(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp("template")
    template = distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja").read_text(encoding="utf-8")
    model = Model.start(Backend(folder, save_tokenizer(folder, template, QWEN_TAGS if "qwen" in name else R1_TAGS)))
    model.name, model.says = name, model.runner.backend.says
    yield model
    model.runner.close()


def shown(model, request):
    return model.runner.vocabulary.tokenizer.decode(model.template.prompt(request).tokens)


def test_the_prompt_is_what_transformers_gives(model):
    chat = messages("What is 6 * 8?")
    request = Request([Message(**turn) for turn in chat])
    prompt, tokenizer = model.template.prompt(request), model.runner.vocabulary.tokenizer
    assert prompt.tokens == tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    assert shown(model, request).endswith(ENDINGS[model.name])
    assert prompt.thinking is ENDINGS[model.name].endswith("<think>\n")


def test_a_template_that_shows_thinking_can_turn_it_off(model):
    shows_it = model.name != "deepseek_r1_distill_v2"  # whose prompts look like any other model's
    assert model.template.thinks is shows_it
    assert shown(model, Request(QUESTION, Settings(think=False))).endswith("<think>\n\n</think>\n\n") is shows_it


def test_thinking_runs_below_the_safe_width_and_the_answer_at_it(model):
    model.says(f"{WHOLE}It is 48.")
    *deltas, reply = model.stream(Request(QUESTION))
    assert (reply.content, reply.reasoning[:10], len(reply.tsar["thoughts"])) == ("It is 48.", "We compute", 2)
    assert {delta.bits for delta in deltas if delta.part == "reasoning"} == {4, 8}
    assert {delta.bits for delta in deltas if delta.part == "content"} == {8}


def test_a_probe_closes_the_block(model):
    model.says(WHOLE, f"{THINKING}\n\n**Final Answer**\n\\boxed{{48}}", f"{THINKING}\n\n{FINISHED}\n</think>\n\n48")
    reply = model.complete(Request(QUESTION, Settings(early_exit=AutoExit(gap=0, agreement=1))))
    assert (reply.tsar["exit"], reply.content) == ("probe", "48") and reply.reasoning.endswith(FINISHED)


def test_nothinking_closes_the_block_whoever_opens_it(model):
    model.says(WHOLE, f"<think>\n{FINISHED}\n</think>\n\n48")
    reply = model.complete(Request(QUESTION, Settings(early_exit="nothinking")))
    assert (reply.tsar["exit"], reply.reasoning, reply.content) == ("skipped", FINISHED, "48")


def test_checking_starts_after_the_thinking(model):
    model.says(f"{WHOLE}So: 6 * 8 = 42", f"{WHOLE}So: 6 * 8 = 48\nAnswer: \\boxed{{48}}")
    reply = model.complete(Request(QUESTION, Settings(checked=True)))
    assert reply.content == "So: 6 * 8 = 48\nAnswer: \\boxed{48}"


def test_no_system_message_tool_or_result_is_lost(model):
    call = Message("assistant", "", tool_calls=[ToolCall("add", {"a": 17})])
    chat = [Message("system", "Rule A."), *QUESTION, call, Message("tool", "It is 34."), Message("system", "Rule B.")]
    text = shown(model, Request(chat, tools=[ADD]))
    for part in ("Rule A.", "Rule B.", "Adds two numbers.", '{"name": "add", "arguments": {"a": 17}}', "It is 34."):
        assert text.count(part) == 1, part
    assert text.endswith(ENDINGS[model.name])


def test_earlier_thinking_is_left_out_of_the_history(model):
    text = shown(model, Request([*QUESTION, Message("assistant", "48", reasoning="Old thoughts."), *QUESTION]))
    assert "48" in text and "Old thoughts." not in text
