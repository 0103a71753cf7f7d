"""The dialog loop: parse each question given the answers before it, and run its program.

A question's program may depend on earlier answers, and so on the image. Going round by round would
run many small batches. So whole dialogs are parsed without their answers, run, and parsed again
with the answers that they got; those whose programs have changed run again. Each pass settles at
least one more round, so the outcome is that of going round by round.
"""

from collections.abc import Callable, Sequence

from corefnmn.parsing.interface import History, Parsed, QuestionParser

Answers = Sequence[str | None]  # one for each question; None if it is declined, or not known


def run_dialogs(
    parser: QuestionParser[History, Parsed],
    questions: Sequence[Sequence[str]],
    histories: Sequence[History],
    execute: Callable[[list[int], list[list[Parsed]]], Sequence[Answers]],
    true_answers: Sequence[Answers] | None = None,
) -> list[list[Parsed]]:
    """Each dialog's questions as they were finally parsed and run.

    Args:
        questions: Each dialog's, in order.
        histories: What came before them in each dialog.
        execute: Runs the parsed questions of the dialogs at some places, and gives their answers.
            It may be called again for a dialog, and the last call counts.
        true_answers: What the parser hears in the place of the model's own answers.
    """
    answers = list(true_answers or ([None] * len(asked) for asked in questions))
    parsed: list[list[Parsed]] = [[] for _ in questions]
    waiting = list(range(len(questions)))
    for _ in range(1 + max(map(len, questions), default=0)):
        again = _parse(parser, [(questions[d], histories[d], answers[d]) for d in waiting])
        changed = []
        for dialog, utterances in zip(waiting, again, strict=True):
            if utterances != parsed[dialog] and _inputs(utterances) != _inputs(parsed[dialog]):
                changed.append(dialog)
            parsed[dialog] = utterances
        if not changed:
            break
        given = execute(changed, [parsed[dialog] for dialog in changed])
        if true_answers is not None:
            break
        for dialog, own in zip(changed, given, strict=True):
            answers[dialog] = own
        waiting = [dialog for dialog in changed if len(questions[dialog]) > 1]
    return parsed


def _parse(
    parser: QuestionParser[History, Parsed], dialogs: list[tuple[Sequence[str], History, Answers]]
) -> list[list[Parsed]]:
    """Round by round, each over all dialogs at once. A declined question leaves no history."""
    parsed: list[list[Parsed]] = [[] for _ in dialogs]
    histories = [history for _, history, _ in dialogs]
    lengths = [len(questions) for questions, _, _ in dialogs]
    for place in range(max(lengths, default=0)):
        rows = [row for row, length in enumerate(lengths) if place < length]
        texts = [dialogs[row][0][place] for row in rows]
        utterances = parser.parse(texts, [histories[row] for row in rows])
        for row, utterance in zip(rows, utterances, strict=True):
            parsed[row].append(utterance)
            if place + 1 < lengths[row] and utterance.program is not None:
                answer = dialogs[row][2][place]
                histories[row] = parser.remember(histories[row], utterance, answer)
    return parsed


def _inputs(utterances: list[Parsed]) -> list[object]:
    return [utterance.run_inputs for utterance in utterances]
