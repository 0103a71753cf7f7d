"""A labelled dialog as a program file, with the dialog's own words in comments."""

from corefnmn.datasets.visdial.official import Dialog, DialogFile
from corefnmn.parsing.labelling.labels import LabelledDialog
from nmn_lang.errors import printable
from nmn_lang.syntax import printers


def as_text(file: DialogFile, dialog: Dialog, labelled: LabelledDialog) -> str:
    lines = [
        f"# image {dialog.image_id}, model-labelled: {dialog.caption}",
        f"caption {printers.infix(labelled.caption.program)}",
    ]
    for number, (turn, label) in enumerate(zip(dialog.rounds, labelled.rounds, strict=True), 1):
        answer = "" if turn.answer is None else f" -> {file.answers[turn.answer]}"
        refers = dict.fromkeys(f"{r.text} = {r.antecedent} (round {r.round})" for r in label.refers)
        lines.append(f"# {number}. {file.questions[turn.question]}{answer}")
        lines.append(printers.infix(label.program) + (f"  # {'; '.join(refers)}" if refers else ""))
    return "".join(printable(line) + "\n" for line in lines)
