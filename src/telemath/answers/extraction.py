"""Finds the final answer in a reply. A reply that gives none has none: nothing is guessed."""

import re

from telemath.answers.prose import result_of, word_count
from telemath.lang.keywords import BULLET, keyword_of, split_label
from telemath.lang.notation import NUMBER, simplify
from telemath.lang.reply import visible_text

MAX_ANSWER_CHARACTERS = 2_000

_BOX = re.compile(r"(?:\\boxed|\x08oxed|boxed|\\f(?:rame)?box)(?:\s*+\{|(?<=\\boxed) (?=[\w-]))")
_NUMBER = re.compile(rf"-?{NUMBER}")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BETWEEN_BOXES = re.compile(
    r"(?:[\s$,;*]|\\[()\[\], ]|\\q?quad|\\text\{|\}|and|\(?or|maybe|possibly|perhaps|alternatively|\w{1,3} ?=)*+"
)
_BEFORE_AN_ASIDE = re.compile(r"[^\n]{0,20}(?:\b(?:not|rather than|instead of)[ $\\(]*| \([a-z][^)\n]*)")
_BARE_ALTERNATIVE = re.compile(r"(?:\$|\\\))?,? or (?:maybe |possibly |perhaps )?(-?\d+)\.? *$", re.MULTILINE)
_RETRACTS = re.compile(r"\b(?:wait|wrong|incorrect|mistake|correction|actually)\b", re.IGNORECASE)
_HASH_MARKED = re.compile(r"#### ?([-$]?[\d.,/]+(?:(?<=\d) [a-z]+)?) *")
_ANSWER_FIELD = re.compile(r'<answer>([^<]*+)</answer>|"answer": ?(?:"([^"]*+)"|([-\w.]++))', re.IGNORECASE)
_ANSWER_IS = re.compile(
    r"""\b(?<!if\ the\ )(?<!whether\ the\ )(?:answer|correct\ (?:option|choice))\ is\b
    (?!\ (?:helpful|useful|(?:un)?clear|reasonable|(?:in)?correct|wrong)\b)\**:?
    | \bans(?:wer)?\**: | 答案[:：是为] | (?<=\S\ )\#{4}(?=\ ?[-$\d])""",
    re.IGNORECASE | re.VERBOSE,
)
_TRAILING_MARKS = re.compile(r"(?:<\|\w{1,20}\|>|</s>|[✓✔✅]\ufe0f?)$")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b(?:M[rst]|St|Dr|Jr|vs))(?<!\bMrs)\.\s+(?=[A-Z])")
_REFUSAL = re.compile(
    r"^(?:\w+, )?I(?: can ?not| can['’]t| do not| don['’]t|(?: am|['’]m) (?:not|unable|sorry))"
    r"|^(?:unknown|unsure|not sure|n/a|sorry\b.*|<\w+>|answer|result)$",
    re.IGNORECASE,
)
_WRAPPERS = [("**", "**"), ("$$", "$$"), ("$", "$"), (r"\(", r"\)"), (r"\[", r"\]"), ("`", "`"), ("*", "*")]
_WRAPPERS += [("__", "__"), ("<b>", "</b>"), ('"', '"')]
_CONCLUDES = re.compile(r"\W*(?:so|thus|therefore|hence|in (?:total|all|conclusion)|altogether|finally)\b", re.I)
_ENDS_ON_RESULT = re.compile(r"(?:=|\bgives(?: us)?|\bto get|\bsimplifies to) ?[-$\\\d](?:(?! [a-z]{2})[^=])*+$")
_STATES = re.compile(r"[\d$\\]| (?:is|are) ")
_PLANS = re.compile(
    r"\b(?:let|wait|maybe|perhaps|I|we (?:need|must|will)|step)\b|^\W*(?:first|next|if)\b", re.IGNORECASE
)
_OPENING = re.compile(rf"{BULLET}(?=[A-Z][a-z])|that ")
_RECHECK = re.compile(r"\n[^\w\n]{0,8}(?:\d+\W+)?(?:check|verify)\W{0,3}[:：]", re.IGNORECASE)
_END_OF_WORD = re.compile(r"[\s$]|\Z")


def extract_answer(response: str) -> str | None:
    """The final answer of a reply, as written, or None. Thinking blocks are skipped.

    >>> extract_answer("Then: \\\\boxed{21}\\nCheck: one crate more\\nAnswer: **28**")
    '28'
    """
    text = visible_text(response).strip()
    answer = stated_answer(text)
    return answer if answer or _BOX.search(text) or _last_marked_line(text) else _closing_answer(text)


def stated_answer(text: str) -> str | None:
    """The answer that visible text marks as one: on its last Answer line, in its last box, or by "the answer is"."""
    marked = _last_marked_line(text)
    start, rest = marked or (0, "")
    recheck = marked and _RECHECK.search(text, start)
    scope = text[start : recheck.start() if recheck else None]
    boxes, end = _last_boxes(scope)
    if boxes:
        retraction = _RETRACTS.search(scope, end)
        corrected = _last_phrase(scope[retraction.end() :]) if retraction else None
        return corrected if corrected and not word_count(corrected) else _clean(", ".join(dict.fromkeys(boxes)))
    if marked:
        return _first_statement(rest)
    if fields := _ANSWER_FIELD.findall(text):
        return _clean("".join(fields[-1]))
    return _last_phrase(text)


def declines(text: str) -> bool:
    """Whether `text` opens by declining to answer, as in "I don't know"."""
    return _REFUSAL.search(text.rstrip(".")) is not None


def _last_phrase(text: str) -> str | None:
    """What follows the last "the answer is"."""
    phrases = list(_ANSWER_IS.finditer(text))
    return _first_statement(text[phrases[-1].end() :]) if phrases else None


def _last_marked_line(text: str) -> tuple[int, str] | None:
    """Where the last Answer line starts, and all that follows its marker."""
    start = len(text) + 1
    for line in reversed(text.split("\n")):
        start -= len(line) + 1
        if "answer" in line.lower():
            label, rest = split_label(line if ":" in line or "：" in line else f"{line.strip()}:")  # or a heading
            if label == "Answer":
                return start, rest + text[start + len(line) :]
        elif "####" in line and (number := _HASH_MARKED.fullmatch(line)):
            return start, number[1]
    return None


def _last_boxes(text: str) -> tuple[list[str], int]:
    """The contents of the last box and of those listed with it, and where they end. A cut-off box reads as empty."""
    boxes: list[str] = []
    start = 0
    while box := _BOX.search(text, start):
        between = text[start : box.start()]
        is_joined = "\n" not in between or "or" in between or "and" in between
        end = _end_of_box(text, box)
        if end is None:
            return [""], len(text)
        if is_joined and _BETWEEN_BOXES.fullmatch(between):
            boxes.append(text[box.end() : end].strip())
        elif not (boxes and _BEFORE_AN_ASIDE.fullmatch(between)):  # \boxed{24}, not \boxed{30}
            boxes = [text[box.end() : end].strip()]
        start = end + 1
    if boxes and boxes[-1].isdigit() and (other := _BARE_ALTERNATIVE.match(text, start)):
        boxes.append(other[1])
    return boxes, start


def _end_of_box(text: str, box: re.Match[str]) -> int | None:
    if not box[0].endswith("{"):  # \boxed 5
        return next(_END_OF_WORD.finditer(text, box.end())).start()
    depth = 1
    for brace in _BRACE.finditer(text, box.end()):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if depth == 0:
            return brace.start()
    return None


def _first_statement(text: str) -> str | None:
    """The first line of `text` with something on it, to the end of its first sentence."""
    for index, line in enumerate(text.split("\n")):
        line = line.strip()
        if line.strip("$*:") and line not in (r"\[", r"\]") and not line.startswith("```"):
            if keyword_of(line):
                return None
            if not line.endswith(":"):
                opens_on_number = index == 0 and line[0].isdigit()  # "48. That is all" is no item of a list
                return _clean(_SENTENCE_END.split(line if opens_on_number else _without_opening(line), maxsplit=1)[0])
    return None


def _closing_answer(text: str) -> str | None:
    """The answer of a reply that marks none: all of a bare one, or a finished closing sentence that concludes."""
    line = text.rpartition("\n")[2].strip()
    if keyword_of(line) or line.endswith(("?", ":", ",", "...", "=")):
        return None
    *earlier, sentence = _SENTENCE_END.split(_without_opening(line))
    if line == text and word_count(line) <= 4 and not (earlier and _CONCLUDES.match(sentence)):
        return _clean(line)
    if len(sentence) > MAX_ANSWER_CHARACTERS or not sentence.endswith((".", "!", "**")) or _PLANS.search(sentence):
        return None
    concludes = (_CONCLUDES.match(sentence) and _STATES.search(sentence)) or _ENDS_ON_RESULT.search(sentence)
    return _clean(sentence) if concludes or sentence == text or ("**" in sentence and result_of(sentence)) else None


def _without_opening(line: str) -> str:
    opening = _OPENING.match(line)
    return line[opening.end() :] if opening else line


def _clean(answer: str) -> str | None:
    """`answer` without the punctuation and markup around it. None if it is empty or declines to answer."""
    if _NUMBER.fullmatch(answer):
        return answer
    for _ in range(3):
        answer = _TRAILING_MARKS.sub("", answer.strip()).strip()
        answer = answer if answer.endswith(r"\right.") else answer.removesuffix(".").removesuffix("。")
        for opening, closing in _WRAPPERS:
            inner = answer[len(opening) : -len(closing)]
            if answer.startswith(opening) and answer.endswith(closing) and opening not in inner:
                answer = inner
    if answer.count("**") == 1:
        answer = answer.removeprefix("**").removesuffix("**")
    if len(answer) <= MAX_ANSWER_CHARACTERS and (declines(answer) or not simplify(answer).strip(" \n{}.?*_")):
        return None
    return answer.strip()
