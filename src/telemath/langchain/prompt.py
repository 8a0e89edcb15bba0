"""The TeleMathLang prompt as a LangChain template."""

from langchain_core.messages import convert_to_messages
from langchain_core.prompts import ChatPromptTemplate

from telemath.lang.styles import DEFAULT_SHOTS, messages


def telemathlang_prompt(shots: int = DEFAULT_SHOTS) -> ChatPromptTemplate:
    """The syntax rules and `shots` worked problems, then the template's one variable, `question`."""
    prefix = convert_to_messages(messages("", shots=shots)[:-1])  # As messages, whose braces are not variables.
    return ChatPromptTemplate([*prefix, ("human", "{question}")])
