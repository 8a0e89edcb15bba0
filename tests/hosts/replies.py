"""Replies to one question, for the server to give."""

QUESTION = "How many pens are in 12 boxes of 4?"
RIGHT = "Given: 12 boxes of 4\nThen: pens = 12 * 4 = 48\nAnswer: \\boxed{48}"
MISCALCULATED = "Given: 12 boxes of 4\nThen: pens = 12 * 4 = 46\nAnswer: \\boxed{46}"
UNANSWERED = "Given: 12 boxes of 4\nThen: pens = 12 * 4 = 48"
UNTIDY = f"Sure, here it is.\n{RIGHT}"
