"""How well each measure of disagreement spots a wrong answer, beside uqlm's on the same samples.

    python evals/entropy/auroc.py MODEL DATA [COUNT]

The answer that is judged is the greedy one. Each measure sees ten other samples. Replies are saved as by
`telemath eval`, so running it again resumes. uqlm's scorers are left out unless it is installed.
"""

import sys
from importlib.util import find_spec
from itertools import islice
from time import perf_counter

import numpy as np
from scipy.stats import bootstrap, rankdata

from telemath.entropy import Sample, SemanticEntropy
from telemath.evaluation import evaluate

SAMPLES, SETTINGS = 10, {"checked": True, "max_tokens": 384}


def auroc(risk, wrong):
    """The chance that a wrong answer has more risk than a right one, with ties as half."""
    bad, good = wrong.sum(), len(wrong) - wrong.sum()
    return (rankdata(risk)[wrong > 0].sum() - bad * (bad + 1) / 2) / (bad * good) if bad and good else 0.5


def with_interval(statistic, *values):
    ends = bootstrap(values, statistic, paired=True, method="percentile", n_resamples=2000, rng=0).confidence_interval
    return f"{statistic(*values):.3f} ({ends.low:.3f} to {ends.high:.3f})"


def ours(used):
    """Each measure, as a function from a question, the judged reply and the samples to a risk."""

    def adaptive(question, judged, samples):
        waiting = iter(samples)
        score = SemanticEntropy(samples=SAMPLES, adaptive=True).sample(lambda count: islice(waiting, count), question)
        used.append(len(score.samples))
        return 1 - score.confidence

    def measure(name, **settings):
        return lambda question, judged, samples: getattr(SemanticEntropy(**settings).score(samples, question), name)

    return {
        "entropy": measure("entropy"),
        "entropy, by likelihood": measure("entropy", weighting="likelihood"),
        "entropy, by meaning": measure("entropy", by="meaning"),
        "entropy, adaptive": adaptive,
        "mean pairwise distance": measure("mean_pairwise_distance"),
    }


def peers():
    from uqlm import SemanticEntropy as Peer
    from uqlm.black_box import CosineScorer

    scorer, cosine = Peer(nli_model_name=SemanticEntropy.nli_model), CosineScorer(SemanticEntropy.embedding_model)
    # uqlm assumes the order of labels of its own default model.
    scorer.nli.label_mapping = [label for _, label in sorted(scorer.nli.model.config.id2label.items())]

    def entropy(question, judged, samples):
        first, *rest = (sample.text for sample in samples)
        return scorer.score([question], [first], [rest], show_progress_bars=False).data["discrete_entropy_values"][0]

    def distance(question, judged, samples):
        return 1 - cosine.evaluate([judged], [[sample.text for sample in samples]])[0]

    return {"uqlm's semantic entropy": entropy, "uqlm's cosine": distance}


def main(model, data, count="100"):
    greedy = evaluate(data, model, limit=int(count), **SETTINGS)
    drawn = evaluate(data, model, limit=int(count), samples=SAMPLES, temperature=1.0, logprobs=True, **SETTINGS)
    samples = [[Sample.of_reply(r.text, r.cut_off, r.logprob) for r in (row.reply, *row.others)] for row in drawn.rows]
    cases = [(row.problem.question, row.reply.text, some) for row, some in zip(greedy.rows, samples, strict=True)]
    wrong, used, risks = np.array([row.outcome != "right" for row in greedy.rows], int), [], {}
    if len(set(wrong)) < 2:
        sys.exit("An AUROC needs both right and wrong answers. Take more problems.")
    print(f"{wrong.sum()} of {len(wrong)} answers are wrong.\n")
    print("| Measure | AUROC | Entropy's lead | Seconds a problem |\n|---|---|---|---|")
    for name, measure in (ours(used) | (peers() if find_spec("uqlm") else {})).items():
        measure("Two?", "Answer: 2", [Sample(f"Answer: {2 + k % 2}", logprob=0) for k in range(SAMPLES)])  # loads it
        start = perf_counter()
        risks[name] = np.round([measure(*case) for case in cases], 9)
        seconds = (perf_counter() - start) / len(cases)
        lead = with_interval(
            lambda a, b, wrong: auroc(a, wrong) - auroc(b, wrong), risks["entropy"], risks[name], wrong
        )
        print(f"| {name} | {with_interval(auroc, risks[name], wrong)} | {lead} | {seconds:.2g} |", flush=True)
    print(f"\nThe adaptive mode drew {np.mean(used[1:]) / SAMPLES:.0%} of the samples.")


if __name__ == "__main__":
    main(*sys.argv[1:])
