"""Runs policies over a script in place of a model, by the rules of `telemath.policy.Policy`."""

import math
import re
from collections import deque

import numpy as np

from telemath.card import ErrorCard, WidthError
from telemath.lang.keywords import KEYWORDS
from telemath.policy import Force, Probe, Stop, Token
from telemath.tsar import Tsar


def card(**kl):
    return ErrorCard(tokens=1, widths={int(name[1:]): WidthError(kl=value, top1=0.9) for name, value in kl.items()})


CARD = card(w2=2.0, w3=0.4, w4=0.05, w5=0.04, w6=0.01, w8=0.001)  # the floor is 4 and the safe width 6
SIZE = 4096


class Words:
    """A vocabulary that gives an id to each piece when it first meets it. Token 0 ends a reply."""

    eos = frozenset({0})

    def __init__(self):
        self.pieces = [""]
        self._ids = {"": 0}
        for piece in (*KEYWORDS, ":", "<think>"):
            self.id(piece)

    def id(self, piece):
        if piece not in self._ids:
            self._ids[piece] = len(self.pieces)
            self.pieces.append(piece)
        return self._ids[piece]

    def encode(self, text):
        return [self.id(piece) for piece in cut(text)]


def cut(text):
    return re.findall(r"</?think>| ?[A-Za-z]+| ?[^\sA-Za-z\d]|\s|\d", text)


WORDS = Words()


def logprobs(probabilities):
    """A row of log-probabilities that is zero for all but the given pieces."""
    row = np.full(SIZE, -np.inf, dtype=np.float32)
    for piece, probability in probabilities.items():
        row[WORDS.id(piece)] = math.log(probability)
    return row


def sampled(piece, probabilities=None, width=8):
    return Token(WORDS.id(piece), piece, width, lambda: logprobs(probabilities or {piece: 1.0}))


def tsar(precision="auto", early_exit="auto", *, thinking=False, max_tokens=10_000, card=CARD):
    return Tsar(precision, early_exit, card=card, vocabulary=WORDS, thinking=thinking, max_tokens=max_tokens)


class Run:
    """Feeds `script`, a text or its pieces, to the end or to the first forced tokens.

    `odds` maps an offset in the script to the probabilities at the token that holds it. `answers` are what probes get
    in turn: a text, and the probability of each of its tokens.
    """

    def __init__(self, policy, script, odds=None, answers=()):
        self.text, self.forced, self.widths, self.probes = "", None, [], []
        answers = deque(answers)
        action = policy.start()
        for piece in cut(script) if isinstance(script, str) else script:
            if action:
                break
            here = [odds[at] for at in range(len(self.text), len(self.text) + len(piece)) if at in (odds or {})]
            self.text += piece
            self.widths.append(policy.width)
            action = policy.accept(sampled(piece, here[0] if here else None, policy.width))
            if isinstance(action, Probe):
                self.probes.append(self.text)
                action = policy.probed(self._probe(action, *answers.popleft()))
        assert not isinstance(action, Stop)
        if isinstance(action, Force):
            self.forced = "".join(WORDS.pieces[token] for token in action.tokens)
            for token in action.tokens:
                self.widths.append(policy.width)
                assert policy.accept(Token(token, WORDS.pieces[token], policy.width)) is None
        self.report = policy.report()

    def column(self, key):
        return [thought[key] for thought in self.report["thoughts"]]

    @staticmethod
    def _probe(probe, answer, probability):
        tokens = []
        for piece in cut(answer)[: probe.max_tokens]:
            tokens.append(sampled(piece, {piece: probability if piece.strip().isalnum() else 1.0}))
            if probe.until("".join(token.text for token in tokens)):
                break
        return tokens
