"""A chain written for a hosted model runs on a local one.

python examples/swap_model.py [MODEL]
"""

import sys

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from pydantic import BaseModel

from telemath.langchain import ChatTSAR

model = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-1.7B-Instruct"
llm = ChatTSAR(model=model, temperature=0, max_tokens=48)  # was: ChatOpenAI(model=..., temperature=0, max_tokens=48)

prompt = ChatPromptTemplate([("system", "Answer in one sentence."), ("user", "What is {topic}?")])
chain = prompt | llm | StrOutputParser()
for text in chain.stream({"topic": "a prime number"}):
    print(text, end="", flush=True)
print()


class Person(BaseModel):
    name: str
    age: int


person = llm.with_structured_output(Person).invoke("Maria is 31 years old. Who is she?")
print(repr(person))
