r"""Keeps LaTeX intact in the JSON that a model writes.

Models often write `\frac` where JSON needs `\\frac`, and a parser then reads a form feed and "rac". The grammar lets
such a backslash through, and `Backslashes` doubles it.
"""

import re

NOT_AN_ESCAPE = re.compile(r'(?!["\\/bfnrt]|u(?:[0-9a-fA-F]|$))[ -~]')
"""Matches text that cannot follow a backslash in JSON."""

# A line break or a tab before a word is common, so only these are read as commands. `\nu` and `\ne` could be either.
_N_AND_T = """
    nabla natural ncong nearrow neg neq newline nexists ngeq ngtr nleq nless nmid nolimits nonumber not notin nparallel
    nsim nsubseteq tan tanh tau tbinom text textbf textit textrm textstyle texttt tfrac therefore theta tilde times to
    top triangle triangleq
"""
_COMMANDS = frozenset(_N_AND_T.split())
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|u[0-9a-fA-F]{0,3}\Z|[a-zA-Z]+|.|\Z)", re.DOTALL)


class Backslashes:
    """Rewrites streamed JSON, holding back an escape until the word that it begins is whole."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str) -> str:
        text, self._held = self._held + text, ""
        for escape in _ESCAPE.finditer(text):
            if escape.end() == len(text) and (not escape[1] or escape[1].isalnum()):
                text, self._held = text[: escape.start()], escape[0]
        return mend(text)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return mend(held)


def mend(json_text: str) -> str:
    """Double each backslash that begins LaTeX."""
    return _ESCAPE.sub(lambda escape: "\\" * _is_latex(escape[1]) + escape[0], json_text)


def _is_latex(word: str) -> bool:
    return word in _COMMANDS or (len(word) > 1 and word[0] in "bfr") or bool(NOT_AN_ESCAPE.match(word))
