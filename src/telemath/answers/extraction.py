"""Finds the final answer in a reply. A reply that gives none has none: nothing is guessed."""

import re

from telemath.lang.keywords import keyword_of, split_label
from telemath.lang.notation import NUMBER, simplify
from telemath.lang.reply import visible_text

_BOX = re.compile(r"(?:\\|\x08|\b)(?:b?oxed|fbox)(?:\s*+\{|(?<=\\boxed) (?=[\w-]))")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BETWEEN_BOXES = re.compile(r"(?:[\s$,;*]|\\[()\[\], ]|\\q?quad|\\text\{|\}|and|or|\w{1,3} ?=)*+")
_MARKED_LINE = re.compile(
    r"^(?:.{0,24}answer.{0,3}[:：].*|[ #*]{0,8}final answer\** *|####(?= ?[-$]?[\d.,/]+ *$).*)$", re.I | re.M
)
_ANSWER_TAG = re.compile(r"<answer>([^<]*+)</answer>", re.IGNORECASE)
_ANSWER_IS = re.compile(r"\b(?:(?:answer|correct (?:option|choice)) is\b\**:?|answer\**:|(?<=\S )####)", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\bM[rs])(?<!\bMrs)\.\s+(?=[A-Z])")
_REFUSAL = re.compile(
    r"\b(?:I|we) (?:can ?not|can['’]t|do not|don['’]t|am not|am unable)|\bI['’]m (?:not|unable|sorry)"
    r"|^(?:unknown|unsure|not sure|n/a|sorry\b.*|<\w+>|answer|result)$",
    re.IGNORECASE,
)
_WRAPPERS = [("**", "**"), ("$$", "$$"), ("$", "$"), (r"\(", r"\)"), (r"\[", r"\]"), ("`", "`"), ("*", "*")]
_CONCLUDES = re.compile(r"\W*(?:so|thus|therefore|hence|in (?:total|all|conclusion)|altogether|finally)\b", re.I)
_PLANS = re.compile(r"\b(?:let|first|next|wait|maybe|perhaps|if|not|I)\b", re.IGNORECASE)
_BOLD = re.compile(r"\*\*([^*]++)\*\*")
_PROSE = re.compile(r"(?<![\\a-zA-Z])[A-Za-z]{2,}+(?= |$)")
_NUMBER = re.compile(NUMBER)


def extract_answer(response: str) -> str | None:
    """The final answer of a reply, as written, or None. Thinking blocks are skipped.

    >>> extract_answer("Then: \\\\boxed{21}\\nCheck: one crate more\\nAnswer: **28**")
    '28'
    """
    text = visible_text(response).strip()
    if _BOX.search(text) or _last_marked_line(text):
        return stated_answer(text)
    return stated_answer(text) or _closing_answer(text)


def stated_answer(text: str) -> str | None:
    """The answer that visible text marks as one: on its last Answer line, in its last box, or by "the answer is"."""
    marked = _last_marked_line(text)
    start, rest = marked or (0, "")
    if boxes := _last_boxes(text, start):
        return _clean(", ".join(dict.fromkeys(boxes)))
    if marked:
        return _first_statement(rest)
    if tags := _ANSWER_TAG.findall(text):
        return _clean(tags[-1])
    phrases = list(_ANSWER_IS.finditer(text))
    return _first_statement(text[phrases[-1].end() :]) if phrases else None


def _last_marked_line(text: str) -> tuple[int, str] | None:
    """Where the last Answer line starts, and all that follows its marker."""
    for match in reversed(list(_MARKED_LINE.finditer(text))):
        label, rest = split_label(match[0] if ":" in match[0] or "：" in match[0] else f"{match[0].strip()}:")
        if label == "Answer":
            return match.start(), rest + text[match.end() :]
        if label is None and match[0].startswith("####"):
            return match.start(), match[0][4:]
    return None


def _last_boxes(text: str, start: int) -> list[str]:
    """The contents of the last box, and of those listed with it. A box that is cut off reads as empty."""
    boxes: list[str] = []
    while box := _BOX.search(text, start):
        if not _BETWEEN_BOXES.fullmatch(text, start, box.start()) or text.count("\n", start, box.start()) > 0:
            boxes = []
        end = _closing_brace(text, box.end()) if box[0].endswith("{") else _end_of_word(text, box.end())
        if end is None:
            return [""]
        boxes.append(text[box.end() : end].strip())
        start = end + 1
    return boxes


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return None


def _end_of_word(text: str, start: int) -> int:
    end = re.compile(r"[\s$]").search(text, start)
    return end.start() if end else len(text)


def _first_statement(text: str) -> str | None:
    """The first line of `text` with something on it, to the end of its first sentence."""
    for line in text.split("\n"):
        line = line.strip()
        if line.strip("$*:") and line not in (r"\[", r"\]") and not line.startswith("```"):
            if keyword_of(line):
                return None
            if not line.endswith(":"):
                return _clean(_SENTENCE_END.split(line, maxsplit=1)[0])
    return None


def _closing_answer(text: str) -> str | None:
    """The answer of a reply that marks none: all of a bare one, or the one result in a finished closing sentence."""
    line = text.rpartition("\n")[2].strip()
    if keyword_of(line) or line.endswith(("?", ":", ",", "...")):
        return None
    if line == text and len(_PROSE.findall(line)) <= 4:
        return _clean(line)
    sentence = _SENTENCE_END.split(line)[-1]
    if not sentence.endswith((".", "!", "**")) or _PLANS.search(sentence):
        return None
    bold = [span for span in _BOLD.findall(sentence) if _NUMBER.search(span) and not span.endswith(":")]
    if len(bold) == 1 and not sentence.lstrip("0123456789.-# ").startswith("**Step"):
        return _clean(bold[0])
    concludes = sentence == text or _CONCLUDES.match(sentence)
    return _clean(sentence) if concludes and _NUMBER.search(simplify(sentence)) else None


def _clean(answer: str) -> str | None:
    """`answer` without the punctuation and markup around it. None if it is empty or declines to answer."""
    for _ in range(3):
        answer = answer.strip()
        answer = answer if answer.endswith(r"\right.") else answer.removesuffix(".").removesuffix("。")
        for opening, closing in _WRAPPERS:
            inner = answer[len(opening) : -len(closing)]
            if answer.startswith(opening) and answer.endswith(closing) and opening not in inner:
                answer = inner
    if answer.count("**") == 1:
        answer = answer.removeprefix("**").removesuffix("**")
    if _REFUSAL.search(answer) or not simplify(answer).strip(" \n{}.?*_"):
        return None
    return answer.strip()
