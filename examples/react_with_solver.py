"""A DSPy ReAct agent that hands its maths to TeleMathLangSolve.

python examples/react_with_solver.py [MODEL]
"""

import sys

import dspy

from telemath.dspy import TeleMathLangSolve, local_lm

model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# JSONAdapter passes tools natively, so the engine can hold every call to its tool's schema.
dspy.configure(lm=local_lm(model, max_tokens=128), adapter=dspy.JSONAdapter(parallel_tool_calls=False))

solver = TeleMathLangSolve(shots=2).as_tool(desc="Solve a word problem. Pass it the whole question.")
agent = dspy.ReAct("question -> answer: int", tools=[solver], max_iters=2)
agent.react.update_config(tool_choice="required")  # each turn calls the solver or submits

result = agent(question="A crate holds 12 jars. How many jars fill 7 crates?")
for turn in result.history.messages:
    print(turn["tool_calls"])
print("Answer:", result.answer)
