"""Counts the answers that checked arithmetic fixes and breaks.

    python evals/tsar/arithmetic.py MODEL DATA OUT.jsonl [COUNT]

Both arms have the line grammar, so they differ in the arithmetic alone. Decoding is greedy, so a problem is run with
arithmetic only if that would change a token of the reply without it. Run it again to resume; after a change to the
arithmetic, only the replies that it affects are made anew.
"""

import json
import sys
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

from telemath import grade
from telemath.engine.chat import Message, Request, load
from telemath.engine.job import Job
from telemath.evaluation import Problem, read_problems
from telemath.evaluation.paired import Paired
from telemath.lang.styles import messages
from telemath.policy import Force, Token
from telemath.tsar.checked import Checked

WIDTH, MAX_TOKENS = 8, 256

Reply = list[tuple[int, bool]]  # each token, and whether it was forced


class GrammarOnly(Checked):
    def _calculate(self, text: str) -> None:
        return None


class Arms:
    def __init__(self, model: str, path: Path) -> None:
        self.model, self.path, self.lock = load(model), path, Lock()
        self.vocabulary = self.model.runner.vocabulary
        self.saved = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []

    def reply(self, question: str, kind: type[Checked]) -> Reply:
        prompt = self.model.template.prompt(Request([Message(**turn) for turn in messages(question)])).tokens
        for row in self.saved:
            if row["prompt"] == prompt and self.would_write(kind, row["reply"]):
                return row["reply"]
        reply: Reply = []
        job = Job(prompt, WIDTH, MAX_TOKENS, policies=[self.policy(kind)])
        job.on_token = lambda token: reply.append((token.id, token.forced))
        self.model.runner.submit(job).result()
        with self.lock, self.path.open("a", encoding="utf-8") as file:
            self.saved.append({"prompt": prompt, "reply": reply})
            print(json.dumps(self.saved[-1]), file=file)
        return reply

    def policy(self, kind: type[Checked]) -> Checked:
        return kind(self.vocabulary, thinking=False, max_tokens=MAX_TOKENS, free_after_answer=False)

    def would_write(self, kind: type[Checked], reply: Reply) -> bool:
        """Whether the policy allows each token that the model chose, and forces all the others."""
        policy, decode, waiting = self.policy(kind), self.vocabulary.decoder(), deque[int]()
        for token, was_forced in reply:
            forced = bool(waiting)
            if waiting.popleft() != token if forced else was_forced or not policy.allowed()[token]:
                return False
            action = policy.accept(Token(token, decode(token), WIDTH, None if forced else lambda: None))
            waiting += action.tokens if isinstance(action, Force) else ()
        return True

    def both(self, problem: Problem) -> list[str]:
        replies = [self.reply(problem.question, kind) for kind in (GrammarOnly, Checked)]
        return [self.vocabulary.tokenizer.decode([token for token, _ in reply]) for reply in replies]


def main(model: str, data: str, out: str, count: str = "500") -> None:
    problems = read_problems(data, int(count))
    with ThreadPoolExecutor(48) as pool:
        texts = list(pool.map(Arms(model, Path(out)).both, problems))
    right = [[bool(grade(text, each.answer)) for text in pair] for each, pair in zip(problems, texts, strict=True)]
    for problem, (plain, checked), (before, after) in zip(problems, texts, right, strict=True):
        if before != after:
            print(f"{'FIXED' if after else 'BROKEN'}: row {problem.row}, {problem.answer}\n{plain}\n--\n{checked}\n")
    before, after = zip(*right, strict=True)
    paired = Paired.of(before, after)
    low, high = paired.interval()
    print(
        f"{sum(plain != checked for plain, checked in texts)} of {paired.n} replies changed; {sum(before)} right "
        f"without and {sum(after)} with; {paired.fixed} fixed, {paired.broken} broken, "
        f"{paired.gain:+.1%} ({low:+.1%} to {high:+.1%})"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
