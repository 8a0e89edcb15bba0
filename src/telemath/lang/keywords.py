"""The 16 keywords, and the ways in which models decorate the start of a line."""

import re

KEYWORDS: dict[str, str] = {
    "Given": "what the problem states",
    "Let": "name a quantity",
    "Then": "the next step",
    "So": "a result on the way",
    "Check": "test the logic",
    "Therefore": "the conclusion",
    "Verify": "confirm the result another way",
    "Answer": "the final result",
    "Approach": "the method to use",
    "Case": "one branch of a split",
    "Insight": "an observation that unlocks the problem",
    "Assume": "something taken as true for now",
    "Lemma": "a helper claim",
    "Contradiction": "why an assumption fails",
    "Induction": "the step from n to n + 1",
    "Generalize": "the pattern in its wider form",
}
"""Each keyword with its meaning. The first eight are the core; the rest serve harder problems."""

BULLET = (
    r"\s*+(?:(?:[-*+>]|\#{1,6}|\(?\d{1,3}[.)])\s++|\d{1,3}[.)](?=[A-Z][a-z])|[•◦‣·–—→➡✓✔✅👉\u200b\ufe0f]\s*+){0,3}+"
)
_LABEL = re.compile(
    BULLET
    + r"""(?P<open>[*_`]{0,3}+|\$?\\text(?:bf)?\{)
    (?P<label>[A-Za-z]++(?:\ [A-Za-z]{2,}+)?)
    (?:\ (?:\d{1,3}[a-z]?|[A-Z]|[IVX]{2,4}))?(?:\ \([^()]{1,40}\))?     # Case 2 (n odd)
    (?P<close>[*_`}]{0,3}+)\ ?[:：]""",
    re.VERBOSE,
)
_SPELLINGS = {keyword.lower(): keyword for keyword in KEYWORDS} | {"generalise": "Generalize", "final answer": "Answer"}


def split_label(line: str) -> tuple[str | None, str]:
    """The label before the line's colon, and the text after it. A keyword comes back in its standard spelling."""
    match = _LABEL.match(line)
    if not match:
        return None, line.strip()
    text = line[match.end() :].strip()
    if match["open"] and not match["close"]:  # the emphasis closes after the colon, or at the end of the line
        mark = "}" if match["open"].endswith("{") else match["open"]
        text = (text.removeprefix(mark) if text.startswith(mark) else text.replace(mark, "", 1)).strip()
    return _SPELLINGS.get(match["label"].lower(), match["label"]), text


def keyword_of(line: str) -> str | None:
    """The keyword that opens `line`, through any bullet, emphasis or letter case.

    >>> keyword_of("2. **then:** 6 * 8 = 48")
    'Then'
    """
    label, _ = split_label(line)
    return label if label in KEYWORDS else None
