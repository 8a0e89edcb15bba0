"""Parses the replies of `ChatTSAR.with_structured_output`. One that was cut off is an error, never a guess or None."""

from collections.abc import AsyncIterator, Iterator
from operator import itemgetter
from typing import Any

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import (
    JsonOutputKeyToolsParser,
    JsonOutputParser,
    PydanticOutputParser,
    PydanticToolsParser,
)
from langchain_core.runnables import Runnable, RunnableGenerator, RunnableMap, RunnablePassthrough
from langchain_core.utils.pydantic import is_basemodel_subclass


def parsed(llm: Runnable[Any, AIMessage], schema: Any, *, tool: str | None, include_raw: bool) -> Runnable[Any, Any]:
    """`llm`, then a parser of its JSON answer, or of its call of `tool`."""
    is_model = isinstance(schema, type) and is_basemodel_subclass(schema)
    parser: Runnable[Any, Any]
    if tool is None:
        parser = PydanticOutputParser(pydantic_object=schema) if is_model else JsonOutputParser()
    elif is_model:
        parser = PydanticToolsParser(tools=[schema], first_tool_only=True)
    else:
        parser = JsonOutputKeyToolsParser(key_name=tool, first_tool_only=True)
    parser = RunnableGenerator(_whole, _awhole, name="RequireWholeReply") | parser
    if not include_raw:
        return llm | parser
    success = RunnablePassthrough.assign(parsed=itemgetter("raw") | parser, parsing_error=lambda _: None)
    failure = RunnablePassthrough.assign(parsed=lambda _: None)
    return RunnableMap(raw=llm) | success.with_fallbacks([failure], exception_key="parsing_error")


def _whole(messages: Iterator[AIMessage]) -> Iterator[AIMessage]:
    yield from map(_unless_cut_off, messages)


async def _awhole(messages: AsyncIterator[AIMessage]) -> AsyncIterator[AIMessage]:
    async for message in messages:
        yield _unless_cut_off(message)


def _unless_cut_off(message: AIMessage) -> AIMessage:
    if message.response_metadata.get("finish_reason") == "length":
        raise OutputParserException("The reply reached max_tokens before it was complete.", llm_output=message.text)
    return message
