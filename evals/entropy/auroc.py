"""How well each measure of disagreement spots a wrong answer, beside uqlm's on the same samples.

    python evals/entropy/auroc.py MODEL DATA [COUNT [NLI_MODEL]]

Each measure sees ten samples. It is judged on a greedy answer that is not among them, as by Farquhar et al., and on
their majority's answer, which `SelfConsistent` gives. Replies and scores are saved under .telemath/evals, so running
it again resumes. uqlm's scorers are left out unless it is installed.
"""

import sys
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from itertools import islice
from random import Random
from time import perf_counter

import numpy as np
from scipy.stats import bootstrap, rankdata

from telemath import grade
from telemath.entropy import Sample, SemanticEntropy
from telemath.evaluation import evaluate
from telemath.evaluation.run import DEFAULT_OUT
from telemath.evaluation.store import Reply, Store

SAMPLES, SETTINGS = 10, {"checked": True, "max_tokens": 384, "concurrency": 32}
ORDERS = 50
"""Where the adaptive mode stops depends on the order of the samples, so its figures are means over this many."""


def auroc(risk, wrong):
    """The chance that a wrong answer has more risk than a right one, with ties as half. Columns are averaged."""
    bad, good = wrong.sum(), len(wrong) - wrong.sum()
    return np.mean(rankdata(risk, axis=0)[wrong > 0].sum(0) - bad * (bad + 1) / 2) / (bad * good) if bad * good else 0.5


def with_interval(statistic, count):
    """`statistic` takes the indices of the problems, which are resampled."""
    every = np.arange(count)
    ends = bootstrap([every], statistic, method="percentile", n_resamples=2000, rng=0).confidence_interval
    return f"{statistic(every):.3f} ({ends.low:.3f} to {ends.high:.3f})"


def ours(evaluator):
    """Each measure, as a function from a question, the greedy reply and the samples to a risk."""

    def measure(name, **settings):
        return lambda question, greedy, samples: getattr(replace(evaluator, **settings).score(samples, question), name)

    return {
        "Entropy": measure("entropy"),
        "Entropy, by likelihood": measure("entropy", weighting="likelihood"),
        "Mean pairwise distance": measure("mean_pairwise_distance"),
        "Entropy, by meaning": measure("entropy", by="meaning"),
    }


def peers(evaluator):
    from uqlm import SemanticEntropy as Peer
    from uqlm.black_box import CosineScorer

    scorer, cosine = Peer(nli_model_name=evaluator.nli_model), CosineScorer(evaluator.embedding_model)
    # uqlm assumes the order of labels of its own default model.
    scorer.nli.label_mapping = [label for _, label in sorted(scorer.nli.model.config.id2label.items())]

    def entropy(question, greedy, samples):
        first, *rest = (sample.text for sample in samples)
        return scorer.score([question], [first], [rest], show_progress_bars=False).data["discrete_entropy_values"][0]

    def distance(question, greedy, samples):
        return 1 - cosine.evaluate([greedy], [[sample.text for sample in samples]])[0]

    return {"uqlm's cosine": distance, "uqlm's semantic entropy": entropy}


def timed(measure, cases, settings):
    """Each case's risk, and the mean seconds for one."""
    store = Store(DEFAULT_OUT, settings)
    load = cache(lambda: measure("Two?", "Answer: 2", [Sample(f"Answer: {k % 2}", logprob=0) for k in range(SAMPLES)]))
    keys = [(ascii(case), 0) for case in cases]
    for key, case in zip(keys, cases, strict=True):
        if key not in store.replies:
            load()
            start = perf_counter()
            store.add(key, Reply(f"{measure(*case):.9f}", False, None, None, None, seconds=perf_counter() - start))
    saved = [store.replies[key] for key in keys]
    return np.array([float(each.text) for each in saved]), np.mean([each.seconds for each in saved])


def adaptive(evaluator, question, samples, order):
    waiting = iter(Random(f"{order} {question}").sample(samples, len(samples)))
    score = replace(evaluator, adaptive=True).sample(lambda count: islice(waiting, count), question)
    return 1 - score.confidence, len(score.samples)


def main(model, data, count="100", nli_model=SemanticEntropy.nli_model):
    evaluator = SemanticEntropy(samples=SAMPLES, nli_model=nli_model)
    drawn = evaluate(data, model, limit=int(count), samples=SAMPLES, temperature=1.0, logprobs=True, **SETTINGS).rows
    greedy = evaluate(data, model, limit=int(count), **SETTINGS).rows
    samples = [[Sample.of_reply(r.text, r.cut_off, r.logprob) for r in (row.reply, *row.others)] for row in drawn]
    cases = [(row.problem.question, row.reply.text, some) for row, some in zip(greedy, samples, strict=True)]
    votes = [evaluator.score(some).answer or "" for some in samples]
    wrong = np.array([row.outcome != "right" for row in greedy], int)
    outvoted = np.array(
        [not grade(f"Answer: {vote}", row.problem.answer) for row, vote in zip(greedy, votes, strict=True)], int
    )
    if len(set(wrong)) < 2:
        sys.exit("An AUROC needs both right and wrong answers. Take more problems.")
    print(f"Of {len(cases)} answers, {wrong.sum()} greedy ones are wrong, and {outvoted.sum()} of the majority's.\n")

    def cells(risk, first):
        return " | ".join(
            with_interval(statistic, len(cases))
            for statistic in (
                lambda some: auroc(risk[some], wrong[some]),
                lambda some: auroc(first[some], wrong[some]) - auroc(risk[some], wrong[some]),
                lambda some: auroc(risk[some], outvoted[some]),
            )
        )

    print("| Measure | AUROC, greedy | Entropy's lead | AUROC, majority | Seconds a problem |\n|---|---|---|---|---|")
    risks = {}
    for name, measure in (ours(evaluator) | (peers(evaluator) if find_spec("uqlm") else {})).items():
        risks[name], seconds = timed(measure, cases, {"measure": name, "evaluator": evaluator})
        print(f"| {name} | {cells(risks[name], risks['Entropy'])} | {seconds:.2g} |", flush=True)
    risk, used = np.array([[adaptive(evaluator, q, some, k) for q, _, some in cases] for k in range(ORDERS)]).T
    print(f"| Entropy, adaptive: {used.mean() / SAMPLES:.1%} of the samples | {cells(risk, risks['Entropy'])} | |")


if __name__ == "__main__":
    main(*sys.argv[1:])
