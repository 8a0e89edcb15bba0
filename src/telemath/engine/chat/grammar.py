"""Constrained decoding: the policy that keeps tool calls and JSON answers valid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from llguidance import LLMatcher, LLTokenizer
from numpy.typing import NDArray

from telemath.engine.chat.latex import NOT_AN_ESCAPE
from telemath.engine.chat.markup import CALL, END_CALL
from telemath.engine.chat.messages import Request
from telemath.engine.chat.reader import Reader, Section
from telemath.engine.chat.schemas import answer_grammar, call_grammar
from telemath.errors import InputError
from telemath.policy import Action, Force, Policy, Stop, Token
from telemath.tsar.text import THINK

if TYPE_CHECKING:
    from telemath.engine.vocabulary import Vocabulary


class Lexicon:
    """What grammars need of a tokenizer. Slow to build, so a model keeps one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        description = vocabulary.tokenizer.backend_tokenizer.to_str()
        self.tokenizer = LLTokenizer(description, eos_token=sorted(vocabulary.eos))
        self.backslash = self.tokenizer.greedy_tokenize("\\")
        self.not_the_end = ~self.mask(sorted(vocabulary.eos))
        self.not_an_escape = self.mask([i for i, piece in enumerate(vocabulary.pieces) if NOT_AN_ESCAPE.match(piece)])

    def mask(self, tokens: Sequence[int]) -> NDArray[np.bool_]:
        mask = np.zeros(self.tokenizer.vocab_size, np.bool_)
        mask[list(tokens)] = True
        return mask

    def compile(self, grammar: str, subject: str) -> LLMatcher:
        matcher = LLMatcher(self.tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise _refusal(subject, matcher)
        return matcher


class Json:
    """One JSON value in the making, in which LaTeX may be written with single backslashes (see `latex`)."""

    def __init__(self, lexicon: Lexicon, matcher: LLMatcher) -> None:
        self._lexicon = lexicon
        self._matcher = matcher.deep_copy()
        self._escaping = False

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped() and not self._matcher.is_error()

    def allowed(self) -> NDArray[np.bool_]:
        allowed = _mask(self._matcher)
        if self._escaping:
            doubled = self._matcher.deep_copy()
            if doubled.consume_tokens(self._lexicon.backslash):
                allowed |= _mask(doubled) & self._lexicon.not_an_escape
        if self._matcher.is_error():
            raise _refusal("The schema", self._matcher)
        return allowed

    def certain(self) -> list[int]:
        """The tokens that have to come next."""
        return [] if self._escaping else self._matcher.compute_ff_tokens()

    def take(self, token: int) -> bool:
        """Append a token. False if the grammar has no place for it."""
        if self._escaping and self._lexicon.not_an_escape[token]:
            self._matcher.consume_tokens(self._lexicon.backslash)
        for byte in self._lexicon.tokenizer.decode_bytes([token]):
            self._escaping = byte == ord("\\") and not self._escaping
        return self._matcher.consume_token(token)


class Constraint(Policy):
    """Follows a `Reader`, which must come before it. Reasoning is left free, and so is text around an optional call."""

    def __init__(self, request: Request, reader: Reader, lexicon: Lexicon) -> None:
        self._reader = reader
        self._lexicon = lexicon
        self._encode = lexicon.vocabulary.encode
        self._json: Json | None = None
        self._in_call = False
        self._ahead = 0  # tokens that this policy has forced and not yet seen
        self._calls = self._answer = None
        if request.tools:
            grammar = call_grammar(request.tools, parallel=request.parallel_calls, optional=not request.must_call)
            self._calls = lexicon.compile(grammar, "The tools' parameters")
        if request.schema is not None and not request.must_call:
            self._answer = lexicon.compile(answer_grammar(request.schema), "The response schema")
        self._choosing = request.must_call or request.schema is not None
        """The answer has not begun, and can only begin as a call or as JSON."""
        think = self._encode(THINK)
        self._think = think if len(think) == 1 and request.settings.think else []

    def start(self) -> Force | None:
        return None if self._think or self._reader.section is Section.REASONING else self._lead()

    def allowed(self) -> NDArray[np.bool_] | None:
        if self._json:
            return self._json.allowed()
        if not self._choosing:
            return None
        if self._reader.section is Section.REASONING:
            return self._lexicon.not_the_end
        openers = self._encode(CALL)[:1] if self._calls else []
        allowed = self._lexicon.mask(openers + (self._think if self._reader.section is Section.OPENING else []))
        return allowed | _mask(self._answer.deep_copy()) if self._answer else allowed

    def accept(self, token: Token) -> Action | None:
        self._ahead = max(self._ahead - 1, 0) if token.forced else 0
        if token.id in self._lexicon.vocabulary.eos or self._reader.section is Section.REASONING:
            return None
        if self._json:
            return self._extend(self._json, token)
        if self._reader.section is Section.CALL:
            return None if self._in_call else self._open_call()
        self._in_call = False
        return self._choose(token) if self._choosing else None

    def _lead(self) -> Force | None:
        """Write the start of the answer, if there is only one way to start."""
        if self._choosing and self._calls and not self._answer:
            self._choosing = False
            return self._force(self._encode(CALL))
        if self._choosing and self._answer and not self._calls:
            self._choosing, self._json = False, Json(self._lexicon, self._answer)
            return self._force(self._json.certain())
        return None

    def _choose(self, token: Token) -> Action | None:
        if token.forced or self._reader.just_thought:
            return None if token.forced else self._force(self._encode("\n\n"))
        self._choosing = False
        opener = self._encode(CALL)
        if self._answer and token.id != opener[0]:
            self._json = Json(self._lexicon, self._answer)
            return self._extend(self._json, token)
        return self._force(opener[1:])

    def _open_call(self) -> Force | None:
        assert self._calls
        self._choosing, self._in_call = False, True
        call = Json(self._lexicon, self._calls)
        # The token that completes the tag may run on past it. If it does so with no call, the tag was only text.
        if all(call.take(token) for token in self._lexicon.tokenizer.greedy_tokenize(self._reader.call_text)):
            self._json = call
            return self._force(call.certain())
        self._in_call = False
        self._reader.abandon_call()
        return None

    def _extend(self, json: Json, token: Token) -> Action | None:
        if not json.take(token.id):
            raise RuntimeError(f"Another policy forced {token.text!r} into constrained JSON.")
        if not json.complete:
            return self._force(json.certain())
        self._json = None
        if not self._in_call:
            return Stop()
        return self._force(self._encode("\n" * self._reader.call_text.startswith("\n") + END_CALL))

    def _force(self, tokens: Sequence[int]) -> Force | None:
        if self._ahead or not tokens:
            return None
        self._ahead = len(tokens)
        return Force(tokens)


def _refusal(subject: str, matcher: LLMatcher) -> InputError:
    cause = matcher.get_error().splitlines()[0].rpartition("failed to compile JSON schema: ")[2]
    return InputError(f"{subject} cannot be enforced: {cause}")


def _mask(matcher: LLMatcher) -> NDArray[np.bool_]:
    return np.frombuffer(matcher.compute_logit_bias(), dtype=np.uint8) > 0
