"""A LangChain agent that calls a tool, and answers from its result.

python examples/agent_with_tools.py [MODEL]
"""

import sys

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware

from telemath.langchain import ChatTSAR

model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def count_stock(item: str) -> str:
    """Look up how many of an item are in the warehouse."""
    return f"There are 417 {item} in stock."


llm = ChatTSAR(model=model, max_tokens=64)
agent = create_agent(llm, [count_stock], middleware=[ModelCallLimitMiddleware(run_limit=4)])
messages = agent.invoke({"messages": "How many hammers are in the warehouse?"})["messages"]
for message in messages:
    message.pretty_print()
