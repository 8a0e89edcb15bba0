import csv
import json

import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from telemath.errors import InputError, LimitError
from telemath.evaluation import benchmarks, read_problems, tables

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
        ('{"question": "a", "choices": ["x", "y"], "answer": 1}', "row 1.*position from 0 or a position from 1"),
        ('{"question": "a", "choices": ["x", "y"], "answer": "C"}', "row 1: the answer names none"),
        ('{"question": "a", "choices": ["x"], "answer": "A"}', "row 1: there must be 2 to 10"),
        ("question,choices,answer\na,['x' 'y'],A\n", "row 2: the choices must be a JSON list"),
        ("question,a,b,c,d,answer\nq,5,6,7,8,2\n", "row 2: the columns A to D may be choices"),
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


@pytest.mark.parametrize(
    "content",
    [
        '{"question": "Sky?", "choices": ["red", "blue"], "answer": "b"}',
        '{"question": "Sky?", "options": ["A) red", "B) blue"], "answer": "(B)"}',
        '{"question": "Sky?", "choices": ["red", "blue"], "answer": "blue"}',
        '{"question": "Sky?", "choices": ["red", "blue"], "answer": 2}',
        '{"question": "Sky?", "choices": {"text": ["red", "blue"], "label": ["1", "2"]}, "answerKey": "2"}',
        '{"question": "Sky?", "choices": {"A": "red", "B": "blue"}, "answer": "B"}',
        'question,choices,answer\nSky?,"[""red"", ""blue""]",B',
        "Question;A;B;C;Answer\nSky?;red;blue;;B",
        "question,option_1,option_2,correct_answer\nSky?,red,blue,2",
    ],
)
def test_choices_are_written_into_the_question(read, content):
    [problem] = read(content)
    assert (problem.question, problem.answer, problem.options) == ("Sky?\nA. red\nB. blue", "B", ("red", "blue"))


@pytest.mark.parametrize(("other", "letter"), [(0, "B"), (3, "A"), (7, "C")])
def test_a_numbered_answer_is_read_as_the_whole_file_requires(read, other, letter):
    rows = [{"question": "q", "choices": [7, 8, 1], "answer": answer} for answer in (1, other)]
    assert read(json.dumps(rows), limit=1)[0].answer == letter


def test_columns_of_numbers_are_not_choices(read):
    assert read("question,a,b,answer\nWhat is 1 * 2?,1,2,2")[0].question == "What is 1 * 2?"


def test_gpqa_options_are_shuffled_by_the_row_alone(tmp_path):
    (tmp_path / "gpqa").mkdir()
    header = "Pre-Revision Question,Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3\n"
    rows = [f"old,q{k},right,x,y,z\n" for k in range(40)]
    (path := tmp_path / "gpqa/gpqa_diamond.csv").write_text(header + "".join(rows))
    problems = read_problems(tmp_path / "gpqa")
    assert all(f"{problem.answer}. right" in problem.question for problem in problems)
    assert {problem.answer for problem in problems} == set("ABCD")
    path.write_text(header + rows[-1])
    assert read_problems(path)[0].question == problems[-1].question


def test_parquet_keeps_types_and_names_a_bad_row(tmp_path):
    columns = {"Problem": ["a", None, "b", "c"], "answer": [27.0, None, 0.5, float("nan")], "level": [3, None, 1, 1]}
    parquet.write_table(pyarrow.table(columns), path := tmp_path / "data.parquet")
    assert [(each.row, each.answer, each.level) for each in read_problems(path, 2)] == [
        (1, "27.0", "3"),
        (3, "0.5", "1"),
    ]
    with pytest.raises(InputError, match="row 4 has no answer"):
        read_problems(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read_problems(path)


def test_a_named_set_is_the_same_through_datasets_and_from_a_folder(tmp_path, monkeypatch):
    rows = [
        {"question": f"q{k}", "subject": f"s{k // 10}", "choices": list("wxyz"), "answer": k % 4} for k in range(40)
    ]
    (folder := tmp_path / "data/mmlu").mkdir(parents=True)
    parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "test-00000-of-00001.parquet")
    monkeypatch.setitem(benchmarks.BENCHMARKS, "mmlu", [benchmarks.Part(str(folder), "test", "mmlu/test*")])
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    problems = read_problems("MMLU", 10)
    assert problems == read_problems(folder, 10)
    assert all(problem.answer == "ABCD"[(problem.row - 1) % 4] for problem in problems)
    assert len({(problem.row - 1) // 10 for problem in problems}) > 2  # and not the first subject alone


def test_missing_and_oversized_data_is_refused(tmp_path, read, monkeypatch):
    with pytest.raises(InputError, match=r"0 files match .*gsm8k/test"):
        read_problems(tmp_path / "gsm8k")
    with pytest.raises(InputError, match=r"does not exist.*math500"):
        read_problems("gsm9k")
    monkeypatch.setattr(tables, "MAX_FILE_CHARACTERS", 19)
    assert len(read("question,answer\na,1")) == 1
    with pytest.raises(LimitError):
        read("question,answer\na,12")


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
