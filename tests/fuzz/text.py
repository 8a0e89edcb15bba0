"""Traces and answers with pieces put in, cut out, nested and repeated many thousand times."""

from telemath import grade, validate
from telemath.answers import canonical, extract_answer
from telemath.lang.styles import STYLES, demos
from telemath.tsar.thoughts import segment
from tests.lang.test_fuzz import PIECES


def text(folder):
    traces = [demo.reasoning for style in STYLES for demo in demos(style, 8)]

    def case(random):
        reply = random.choice(traces)
        for _ in range(random.randint(1, 4)):
            at = random.choice([random.randrange(len(reply) + 1), max(len(reply) - 1, 0)])  # anywhere, or in the box
            piece = "".join(random.choices(PIECES, k=random.randint(1, 5)))
            repeats = random.choices([1, 60, 1500, 20_000], [30, 6, 3, 1])[0]
            reply = reply[:at] + piece * repeats + reply[at + random.choice([0, 0, 3, 40]) :]
        report, answer = validate(reply), extract_answer(reply)
        assert report.answer is not None or not report.valid
        grade(reply, "18")
        canonical(answer or "")
        segment(reply[:20_000], thinking=random.random() < 0.5)

    return case
