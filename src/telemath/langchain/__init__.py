"""TeleMathLang and the local engine for LangChain."""

from telemath.lang.solution import Solution
from telemath.langchain.chain import telemathlang_chain
from telemath.langchain.chat import ChatTSAR
from telemath.langchain.entropy import entropy_evaluator, entropy_runnable
from telemath.langchain.parser import TeleMathLangOutputParser
from telemath.langchain.prompt import telemathlang_prompt
from telemath.langchain.tool import telemathlang_tool

__all__ = [
    "ChatTSAR",
    "Solution",
    "TeleMathLangOutputParser",
    "entropy_evaluator",
    "entropy_runnable",
    "telemathlang_chain",
    "telemathlang_prompt",
    "telemathlang_tool",
]
