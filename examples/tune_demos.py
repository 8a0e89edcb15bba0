"""A DSPy optimizer replaces the built-in demos with traces that the model itself got right.

python examples/tune_demos.py [MODEL]
"""

import sys

import dspy

from telemath.dspy import TeleMathLangSolve, answer_metric, local_lm

model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
dspy.configure(lm=local_lm(model, max_tokens=128))

problems = {
    "A shelf holds 9 books. How many books do 6 shelves hold?": "54",
    "Ana has 15 pens and buys 8 more. How many pens does she have?": "23",
    "A bus has 40 seats, and 26 are taken. How many are free?": "14",
    "One ticket costs 7 euros. What do 5 tickets cost?": "35",
}
train = [dspy.Example(question=text, answer=answer).with_inputs("question") for text, answer in problems.items()]

optimizer = dspy.BootstrapFewShot(metric=answer_metric, max_bootstrapped_demos=2, max_labeled_demos=0)
solve = optimizer.compile(TeleMathLangSolve(shots=2), trainset=train)

for demo in solve.predict.demos:
    print(demo.question, demo.reasoning, sep="\n", end="\n\n")
result = solve(question="A box holds 8 eggs. How many eggs do 4 boxes hold?")
print("Answer:", result.answer)
