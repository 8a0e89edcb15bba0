"""Sampling through real DSPy and LangChain, from a scripted server and from the local engine."""

import asyncio
import json
from itertools import cycle
from math import log

import dspy
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI

from telemath.dspy import SelfConsistent, TeleMathLangSolve, answer_metric, entropy_metric, local_lm
from telemath.errors import InputError, NoAnswerError
from telemath.langchain import ChatTSAR, entropy_evaluator, entropy_runnable, telemathlang_chain
from tests.conftest import SMALL_MODEL
from tests.hosts.replies import QUESTION, RIGHT, UNANSWERED
from tests.hosts.server import Refusal

OTHER = "Given: 12 boxes of 4\nThen: pens = 12 + 4 = 16\nAnswer: \\boxed{16}"
DICE = "Pick a random number from 1 to 1000."


def rotate(server, *replies):
    turns = cycle(replies)
    server.respond = lambda messages: next(turns)


def openai(server, **options):
    return ChatOpenAI(model="test", base_url=server.url, api_key="key", max_retries=0, **options)


def sampling(server):
    return {(each.get("temperature"), each.get("seed"), each.get("top_p")) for each in server.requests}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda llm: llm,
        lambda llm: llm.bind(temperature=0, seed=3).with_retry(),
        lambda llm: ChatPromptTemplate([("user", "{question}")]) | llm.with_fallbacks([llm]) | StrOutputParser(),
        telemathlang_chain,
    ],
)
def test_a_greedy_cached_runnable_is_sampled_afresh(server, wrap):
    rotate(server, RIGHT, RIGHT, RIGHT, OTHER)
    llm = openai(server, temperature=0, seed=1, top_p=0.01, cache=InMemoryCache())
    runnable = entropy_runnable(wrap(llm), samples=4)
    scores = [runnable.invoke(QUESTION), asyncio.run(runnable.ainvoke(QUESTION))]
    assert [(score.answer, score.share) for score in scores] == [("48", 0.75)] * 2
    assert (len(server.requests), sampling(server), llm.temperature) == (8, {(1, None, None)}, 0)


@pytest.mark.parametrize("options", [{"temperature": 0}, {"seed": 1}, {"cache": InMemoryCache()}])
def test_a_fixed_model_out_of_reach_is_an_error_and_not_a_zero(server, options):
    server.script(RIGHT)
    llm = openai(server, **options)
    llm.invoke(QUESTION)
    with pytest.raises(InputError, match="greedy, seeded or cached"):
        entropy_runnable(RunnableLambda(lambda question: llm.invoke(question))).invoke(QUESTION)


def test_an_agent_that_samples_is_scored_on_its_last_message(server):
    from langchain.agents import create_agent

    rotate(server, RIGHT, OTHER)
    agent = create_agent(openai(server, temperature=0.8))
    assert entropy_runnable(agent, samples=2).invoke({"messages": [("user", QUESTION)]}).entropy == log(2)


def test_a_missing_answer_is_a_sample_and_a_failed_call_is_not(server):
    runnable = entropy_runnable(telemathlang_chain(openai(server), repair=False), samples=2)
    rotate(server, RIGHT, UNANSWERED)
    assert [cluster.answer for cluster in runnable.invoke(QUESTION).clusters] == ["48", None]
    rotate(server, RIGHT, Refusal())
    with pytest.raises(Exception, match="refused"):
        runnable.invoke(QUESTION)


def test_the_evaluator_gives_what_langsmith_takes(server):
    from langsmith.evaluation import EvaluationResult

    rotate(server, RIGHT, OTHER)
    sampled = entropy_evaluator(openai(server), samples=2)(inputs={"question": QUESTION}, outputs={})
    given = entropy_evaluator()(inputs={}, outputs={"responses": [RIGHT, OTHER]})
    for result in (sampled, given):
        assert EvaluationResult(**json.loads(json.dumps(result))).score == pytest.approx(log(2))
    assert entropy_runnable().invoke([RIGHT, RIGHT]).entropy == 0


def test_a_greedy_cached_module_is_sampled_afresh(server, lm):
    rotate(server, RIGHT, OTHER, RIGHT, RIGHT)
    solve = SelfConsistent(TeleMathLangSolve(temperature=0), samples=4)
    with dspy.context(lm=lm.copy(cache=True, temperature=0, seed=1)):
        predictions = [solve(question=QUESTION), asyncio.run(solve.acall(question=QUESTION))]
    assert [(each.answer, each.semantic_entropy.share) for each in predictions] == [("48", 0.75)] * 2
    assert (len(server.requests), sampling(server)) == (8, {(1, None, None)})


def test_a_module_that_hides_a_greedy_model_is_an_error(server, lm):
    server.script(RIGHT)

    class Hiding(TeleMathLangSolve):
        def forward(self, **inputs):
            with dspy.context(lm=lm.copy(temperature=0)):
                return super().forward(**inputs)

    with pytest.raises(InputError, match="greedy, seeded or cached"):
        SelfConsistent(Hiding(), samples=2)(question=QUESTION)


def test_a_module_that_never_answers_says_so(server, lm):
    server.script(UNANSWERED)
    with pytest.raises(NoAnswerError, match="None of the 2 samples"):
        SelfConsistent(TeleMathLangSolve(repair=False), samples=2)(question=QUESTION)


def test_the_metric_and_an_optimizer_work_on_a_sampled_module(server, lm):
    rotate(server, RIGHT, RIGHT, RIGHT, OTHER)
    solve = SelfConsistent(TeleMathLangSolve(), samples=4)
    examples = [dspy.Example(question=QUESTION, answer="48").with_inputs("question")]
    confidence = 1 + (0.75 * log(0.75) + 0.25 * log(0.25)) / log(4)
    assert dspy.Evaluate(devset=examples, metric=entropy_metric)(solve).score == round(100 * confidence, 2)
    prediction = solve(question=QUESTION)
    assert entropy_metric(examples[0], prediction, []) is False
    assert entropy_metric(examples[0], prediction, [], "predict").feedback == "Of 4 samples, 3 gave 48; 1 gave 16."
    tuned = dspy.BootstrapFewShot(metric=answer_metric, max_labeled_demos=0).compile(solve, trainset=examples)
    assert [demo["reasoning"] for demo in tuned.module.predict.demos] == [RIGHT]


def test_the_metric_reads_completions():
    several, one = (dspy.Prediction.from_completions({"answer": answers}) for answers in (["1", "2"], ["1"]))
    assert entropy_metric(dspy.Example(), several) == 0
    with pytest.raises(InputError, match="SelfConsistent"):
        entropy_metric(dspy.Example(), one)


def test_local_samples_differ_and_share_their_prompt():
    llm, cached = ChatTSAR(model=SMALL_MODEL, seed=1, top_k=1, max_tokens=12), []
    noting = llm | (lambda reply: cached.append(reply.usage_metadata["input_token_details"]["cache_read"]) or reply)
    score = entropy_runnable(noting, samples=6, weighting="likelihood", by="answer").invoke(DICE)
    assert len({sample.text for sample in score.samples}) > 1
    assert sum(cluster.probability for cluster in score.clusters) == pytest.approx(1)
    assert sorted(cached)[1:] == [llm.get_num_tokens_from_messages([HumanMessage(DICE)]) - 1] * 5


def test_a_local_lm_is_sampled():
    with dspy.context(lm=local_lm(SMALL_MODEL, seed=1, max_tokens=60)):
        score = SelfConsistent(TeleMathLangSolve(shots=1, repair=False), samples=4)(question=QUESTION).semantic_entropy
    assert len({sample.text for sample in score.samples}) > 1
