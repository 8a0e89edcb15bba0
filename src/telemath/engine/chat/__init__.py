"""Chat on top of the generation loop: the one interface behind DSPy, LangChain and the command line.

    >>> model = load("HuggingFaceTB/SmolLM2-135M-Instruct")
    >>> model.complete(Request([Message("user", "Hello")], Settings(max_tokens=8))).content

Importing this package imports no heavy library; `load` does.
"""

from telemath.engine.chat.messages import ContextError, Delta, Event, Message, Reply, Request, Tool, ToolCall
from telemath.engine.chat.registry import aload, forget, load, release
from telemath.engine.chat.settings import Settings

__all__ = [
    "ContextError",
    "Delta",
    "Event",
    "Message",
    "Reply",
    "Request",
    "Settings",
    "Tool",
    "ToolCall",
    "aload",
    "forget",
    "load",
    "release",
]
