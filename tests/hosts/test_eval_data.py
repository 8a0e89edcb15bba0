import csv
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from telemath.errors import InputError
from telemath.evaluation import read_problems

PROBLEMS = [("Ann has 2, then 3; how many?", "5"), ("Half of 1?\nGive a decimal.", "0.50")]
FIRST, SECOND = (f'"{question}"' for question, _ in PROBLEMS)
OBJECTS = [f'{{"question": {json.dumps(question)}, "answer": {answer}}}' for question, answer in PROBLEMS]


@pytest.fixture
def read(tmp_path):
    def read(content, limit=None):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_problems(path, limit)

    return read


@pytest.mark.parametrize(
    "content",
    [
        f"question,answer\n{FIRST},5\n{SECOND},0.50",
        f"\ufeffQuestion , ANSWER\n{FIRST}, 5\n{SECOND}, 0.50\n".replace("\n", "\r\n"),
        f"sep=;\nMy problems\n\nid;answer;problem;\n1;5;{FIRST};\n;;;\n2;0.50;{SECOND};\n",
        f'question\tanswer\n{FIRST}\t"2+3=<<2+3=5>>5\n#### 5"\nquestion\tanswer\n{SECOND}\t0.50\n',
        "\n".join(OBJECTS),
        "\ufeff\r\n" + "\r\n\r\n".join(OBJECTS).replace("answer", "Answer"),
        "[\n" + ",\n".join(OBJECTS) + "\n]",
    ],
)
def test_files_read_the_same_however_they_were_saved(read, content):
    assert [(problem.question, problem.answer) for problem in read(content)] == PROBLEMS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\nquestion,answer\n\na,1\nb,\n", "row 5 has no answer"),
        ("question,answer\nOf 1,200 pens,7\n", "row 2 has more cells"),
        ('question,answer\na,1\n"b,2\nc,3\n', "row 3 is not valid CSV"),
        ("question;answer\na;1,200\n", "row 2.*two ways"),
        ("question,answer,Answer\na,1,2\n", "2 columns named 'answer'"),
        ("prompt,gold\na,1\n", "no header row"),
        ("question,answer\n", "no problems"),
        (f'{OBJECTS[0]}\n\n{{"question": "b"\n', "row 3 is not valid JSON"),
        (f"{OBJECTS[0]}\n7\n", "row 2 is not a JSON object"),
        ('{"question": "a", "answer": NaN}', "row 1 has no answer"),
        ('{"question": "a", "answer": [1]}', "row 1: the answer must be text"),
        ('{"question": "a\\ud800", "answer": 1}', "row 1.*Unicode"),
        ('{"question": "a", "choices": ["x", "y"], "answer": 1}', "row 1 keeps its choices"),
        ("[" * 100_000, "nested too deeply"),
        ("question,answer\né,1".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_json_file_is_not_blamed_for_lacking_a_header(tmp_path):
    (path := tmp_path / "data.jsonl").write_text(f"# exported\n{OBJECTS[0]}")
    with pytest.raises(InputError, match="row 1 is not valid JSON"):
        read_problems(path)


def test_rows_past_the_limit_are_not_read(read):
    assert [problem.row for problem in read("question,answer\na,1\n\nb,2\nc\n", limit=2)] == [2, 4]


_TEXT = st.text('ab1 ,;"\n\t|\\{\u2028é', min_size=1).map(lambda text: f"x{text}x")


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(_TEXT, _TEXT), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_both_formats(tmp_path, rows, separator):
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("question", "answer"), *rows])
    lines = [json.dumps({"question": question, "answer": answer}, ensure_ascii=False) for question, answer in rows]
    (tmp_path / "a.jsonl").write_text("\n".join(lines), encoding="utf-8")
    for name in ("a.csv", "a.jsonl"):
        assert [(problem.question, problem.answer) for problem in read_problems(tmp_path / name)] == rows
