from html.parser import HTMLParser
from io import StringIO

from rich.console import Console

from telemath.tsar.view import ReportView, line
from tests.tsar.scripted import Run, tsar

HOSTILE = "Then: [bold]x[/] :smile: <script>a</script> &amp; \x1b[2J\x9b\r\u202e"
SHOWN = r"Then: [bold]x[/] :smile: <script>a</script> &amp; \x1b[2J\x9b\r\u202e"
REPORT = {
    "mean_bits": 4.25,
    "exit": "probe",
    "probe_tokens": 9,
    "thoughts": [{"phase": "SC", "bits": 4, "confidence": 0.8, "text": HOSTILE, "tokens": 30}],
}


def printed(renderable, width=120):
    console = Console(file=StringIO(), width=width, color_system=None)
    console.print(renderable)
    return [row.rstrip() for row in console.file.getvalue().splitlines()]


def test_the_terminal_shows_model_text_as_text():
    assert printed(ReportView(REPORT)) == [
        f"SC   4 bits 0.80  {SHOWN}",
        "1 thought, 4.2 bits a token, 9 probe tokens, stopped early on a probed answer",
    ]


def test_long_text_wraps_beside_the_margin_and_none_is_lost():
    assert printed(line("x" * 20, "PF", 4.5), width=25) == ["PF 4.5 bits  " + "x" * 12, " " * 13 + "x" * 8]
    assert printed(line("chat", None)) == [" " * 13 + "chat"]


def test_the_page_shows_model_text_as_text():
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(ReportView(REPORT)._repr_html_())
    assert tags == {"div", "p", "table", "tr", "th", "td", "b"}
    assert texts[-5:] == ["SC", "4", "0.80", "30", SHOWN]


def test_a_reply_without_reasoning():
    view = ReportView(Run(tsar(), "Hello").report)
    assert printed(view) == ["0 thoughts, 6.0 bits a token"]
    assert "<table>" not in view._repr_html_()
