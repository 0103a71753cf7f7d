"""The outcome of ranking a split's answer options."""

from dataclasses import asdict, dataclass
from typing import Any

from corefnmn.evaluation.ranking.measures import Metrics
from corefnmn.evaluation.scores import Evaluation

_METRIC_NAMES = ("mrr", "r@1", "r@5", "r@10", "mean", "ndcg")


@dataclass(frozen=True)
class Ranking:
    """What `evaluate` gives for VisDial."""

    programs: str
    options: str  # listed, or sampled where the data has none
    questions: int  # that were ranked
    metrics: Metrics | None  # None if no true answer is known, as in the test split
    layout_accuracy: float | None  # against the weak labels, of captions and questions
    caption_accuracy: float | None  # of the classifier, on own and other images alike
    short_answers: Evaluation | None = None  # a photo model's, in the rounds that can be marked
    tuned_dialogs: int = 0  # those of the split whose dense labels the model was tuned on

    def to_json(self) -> dict[str, Any]:
        metrics = self.metrics.to_json() if self.metrics else dict.fromkeys(_METRIC_NAMES)
        return metrics | {key: value for key, value in asdict(self).items() if key != "metrics"}

    def as_text(self, title: str) -> str:
        rounds = f"{self.questions:,} round{'' if self.questions == 1 else 's'}"
        lines = [f"{title}: {rounds}, with {self.programs} programs"]
        lines.append(self.metrics.as_text() if self.metrics else "no true answers, so no metrics")
        if self.tuned_dialogs:
            lines.append(f"not held out: the model was tuned on {self.tuned_dialogs:,} dialogs")
        if self.layout_accuracy is not None:
            lines.append(f"layouts as labelled: {self.layout_accuracy:.2%}")
        if marked := self.short_answers:
            lines.append(
                f"short answers: {marked.accuracy:.2%} of the {marked.questions:,} that can be "
                f"marked, at a mean confidence of {marked.confidence:.2%}"
            )
            lines += [f"  {kind:<10} {share:.2%}" for kind, share in marked.by_type.items()]
        if self.caption_accuracy is not None:
            lines.append(f"captions told from another image's: {self.caption_accuracy:.2%}")
        return "\n".join(lines)
