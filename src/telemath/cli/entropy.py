"""`telemath entropy`: how much saved responses, or a model's fresh samples, disagree."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from telemath.cli.reading import read_text
from telemath.errors import InputError, LimitError
from telemath.lang.reply import MAX_CHARACTERS
from telemath.printable import one_line

if TYPE_CHECKING:
    from telemath.entropy import Sample, Score

_COLUMNS = ("response", "text", "content", "output", "answer")
_BRIEFLY = "Answer in one short sentence."


def entropy_command(
    files: Annotated[
        list[str] | None, Argument(help="A response in each file; or one file, or -, as JSON or with one on each line.")
    ] = None,
    question: Annotated[str, Option(help="What the responses answer. With no files, the model is asked it.")] = "",
    model: Annotated[str | None, Option(help="A hub name or folder, or a hosted model, as for eval.")] = None,
    samples: Annotated[int, Option(help="How many to draw.")] = 10,
    temperature: float = 1.0,
    adaptive: Annotated[bool, Option("--adaptive", help="Stop drawing once the result is clear.")] = False,
    max_tokens: Annotated[int, Option(min=1, help="Where a sample is cut off.")] = 1024,
    by: Annotated[str, Option(help="auto, answer or meaning. With meaning, the model answers in a sentence.")] = "auto",
    distance: Annotated[bool, Option("--distance", help="Add the mean pairwise distance of embeddings.")] = False,
    embedding_model: Annotated[str | None, Option(help="For --distance.")] = None,
    nli_model: Annotated[str | None, Option(help="For free text.")] = None,
    api_base: Annotated[str | None, Option(help="The address of an OpenAI-compatible server.")] = None,
    api_key: Annotated[str | None, Option(envvar="TELEMATH_API_KEY", help="The key for that server.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the measures and clusters as JSON.")] = False,
) -> None:
    """Cluster responses by their answer or meaning, and give the entropy of the clusters in nats."""
    from telemath.engine import DEFAULT_MODEL
    from telemath.entropy import SemanticEntropy

    named: dict[str, Any] = {"by": by, "embedding_model": embedding_model, "nli_model": nli_model}
    given = {name: value for name, value in named.items() if value is not None}
    evaluator = SemanticEntropy(samples=samples, temperature=temperature, adaptive=adaptive, **given)
    if files or not question.strip():
        if model:
            raise InputError("--model draws fresh samples, so it takes a --question and no files")
        score = evaluator.score(_read(files or ["-"]), question)
    else:
        settings = {"temperature": temperature, "max_tokens": max_tokens}
        draw = _drawing(model or DEFAULT_MODEL, settings, question, by == "meaning", api_base, api_key)
        score = evaluator.sample(draw, question)
    more = {"mean_pairwise_distance": score.mean_pairwise_distance} if distance else {}
    print(json.dumps(score.summary() | more) if as_json else _describe(score, distance))


def _drawing(
    name: str, settings: dict[str, Any], question: str, free: bool, base: str | None, key: str | None
) -> Callable[[int], list["Sample"]]:
    from telemath.dspy.lm import default_shots
    from telemath.entropy import Sample
    from telemath.entropy.fresh import AT_ONCE
    from telemath.evaluation.models import choose_model, is_hosted
    from telemath.lang.styles import messages

    hosted = is_hosted(name, base)
    model = choose_model(name, settings if hosted or free else {**settings, "checked": True}, hosted, base, key)
    briefly = [{"role": "system", "content": _BRIEFLY}, {"role": "user", "content": question}]

    def draw(count: int) -> list[Sample]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            replies = pool.map(
                model.ask, [briefly if free else messages(question, shots=default_shots(model.lm))] * count
            )
            return [Sample.of_reply(reply.text, reply.cut_off) for reply in replies]

    return draw


def _read(paths: list[str]) -> list[str]:
    texts = []
    for path in paths:
        try:
            if len(text := read_text(path)) > MAX_CHARACTERS:
                raise LimitError(f"This is longer than the limit of {MAX_CHARACTERS:,} characters.")
            texts += [text] if len(paths) > 1 else _responses(text, Path(path).suffix.lower())
        except InputError as error:
            raise InputError(f"{'<stdin>' if path == '-' else path}: {error}") from None
    return texts


def _responses(text: str, suffix: str) -> list[str]:
    from telemath.json_rows import json_items
    from telemath.lang.keywords import keyword_of

    if suffix in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(("{", "[", '"')):
        return [_response(number, item) for number, item in json_items(text)]
    lines = [line for line in text.split("\n") if line.strip()]
    if suffix in (".csv", ".tsv") or any(keyword_of(line) not in (None, "Answer") for line in lines):
        raise InputError("Its lines are not whole responses. Save them as a JSON array, or each in a file of its own.")
    return lines


def _response(number: int, item: Any) -> str:
    if isinstance(item, dict):
        cells = {key.strip().casefold(): value for key, value in item.items()}
        item = next((cells[name] for name in _COLUMNS if name in cells), item)
    if item is not None and not isinstance(item, str):
        raise InputError(f"row {number} must be text, or an object with text as one of: {', '.join(_COLUMNS)}")
    return item or ""


def _describe(score: "Score", distance: bool) -> str:
    lines = [f"{each.probability:>4.0%}  {one_line(each.answer or '(no answer)')[:100]}" for each in score.clusters]
    lines.append(f"entropy {score.entropy:.3f} nats over {len(score.samples)} responses, clustered by {score.by}")
    if distance:
        lines.append(f"mean pairwise distance {score.mean_pairwise_distance:.4f}")
    return "\n".join(lines)
