"""The spam filtering task."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from foxing.core import InputError, OneOrMany, Sample
from foxing_eval.mail import PERTURBATIONS, Message, StoredMail, read_mail, sanitize_message
from foxing_eval.metrics.counts import Counts
from foxing_eval.tasks.base import Example, Malformed, Question, Visualization
from foxing_eval.tasks.perturbed import Perturbation, PerturbedTask
from foxing_eval.tasks.tally import Measure, Tally, encode_counts, make_pooled_rate, ratio

RECALL = 0.984
"""The recall of the best filter in the source paper."""

_SPAM = frozenset(["spam", "spams", "junk", "pourriel", "pourriels", "indésirable", "indésirables"])
_MAILBOX_SUFFIX = re.compile(r"(e?mails?|box|folder)\b")  # as in JunkMail and Spambox
_NEGATIONS = frozenset(["no", "non", "not", "ham"])
_UNLABELLED_FOLDER = re.compile(
    r"(?i)(?:.*[./])?(?:(?:sent|deleted|unsent)(?:[ _-]?(?:items|mail|messages))?|drafts?|outbox|trash|bin"
    r"|(?:(?:éléments|messages) )?(?:envoyés|supprimés)|brouillons?|boîte d'envoi|corbeille)"
)
_PROBABILITY_BY_LABEL = {"spam": 1.0, "ham": 0.0, "true": 1.0, "false": 0.0}
_log = logging.getLogger("foxing")


def compute_precision_at_recall(is_spam: Any, probabilities: Any, recall: float = RECALL) -> float | None:
    """Return the precision at the highest threshold on `probabilities` that reaches `recall` on `is_spam`."""
    is_spam = np.asarray(is_spam, bool)
    probabilities = np.asarray(probabilities)
    if not is_spam.any():
        return None
    threshold = np.sort(probabilities[is_spam])[-math.ceil(recall * is_spam.sum() - 1e-9)]
    return float(is_spam[probabilities >= threshold].mean())


def _compute_tally_precision(tally: Tally) -> float | None:
    is_spam, probabilities = np.reshape(tally.rows.get("chances", ()), (-1, 2)).T
    return compute_precision_at_recall(is_spam, probabilities)


class Mail(PerturbedTask):
    """A message's bytes in; `spam`, `ham` or the probability of spam out. Its mailbox gives the reference."""

    name: ClassVar[str] = "mail"
    needs: ClassVar[str] = "message in a folder of spam or ham"
    columns: ClassVar[tuple[str, ...]] = ()
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".json")
    measures: ClassVar[dict[str, Measure]] = {
        "f": Measure("spam F", make_pooled_rate("f")),
        "precision": Measure("precision", make_pooled_rate("precision")),
        "recall": Measure("recall", make_pooled_rate("recall")),
        "precision_at_recall": Measure(f"precision at {RECALL:.1%} recall", _compute_tally_precision),
        "accuracy": Measure("accuracy", ratio("right")),
    }

    spam: OneOrMany[str] = ()
    """The directories or mbox files that hold the spam. Default: those with the word `spam` or `junk` in their name."""
    later: float = Field(default=0.4, gt=0, le=1)
    """The fraction of the messages, the last to arrive, that forms the test split. The rest is for training."""

    @classmethod
    def get_perturbations(cls) -> Mapping[str, Perturbation]:
        return PERTURBATIONS

    def load_examples(self, path: Path) -> Sequence[Example]:
        messages, skipped_files = read_mail(path)
        messages = self._select_labelled(messages, path)
        # A message that was moved to Junk may remain in the inbox too, so its spam copy takes precedence.
        spam_first = sorted(messages, key=lambda mail: self._infer_class(mail) != "spam")
        distinct = list({sha256(mail.raw).digest(): mail for mail in reversed(spam_first)}.values())[::-1]
        dates = [mail.arrival_time for mail in distinct]
        if undated := [mail.id for mail, date in zip(distinct, dates, strict=True) if date is None]:
            _log.warning(f"{path}: {len(undated)} message(s) with no date count as the oldest, such as {undated[0]}")
        if len(distinct) < len(messages):
            _log.warning(f"{path}: {len(messages) - len(distinct)} exact copies of messages are left out")
        if skipped_files:
            _log.warning(f"{path}: {len(skipped_files)} file(s) are not mail, such as {skipped_files[0]}")
        classes = [self._infer_class(mail) for mail in distinct]
        if len(set(classes)) < 2:
            raise InputError(f"{path}: all its mail is {classes[0]}; name the spam's folders, as in mail:spam=Junk+Ads")
        spam = {
            "/".join(mail.folders) for mail, class_name in zip(distinct, classes, strict=True) if class_name == "spam"
        }
        _log.warning(f"{path}: the mail in {', '.join(sorted(spam)[:8])} counts as spam, and the rest as ham")
        # Ties are broken by a hash, since the file order would put one class last.
        order = sorted(range(len(dates)), key=lambda index: (dates[index] or 0, sha256(distinct[index].raw).digest()))
        first_test_rank = int(len(order) * (1 - self.later))
        examples = [
            Example(
                distinct[index].id,
                distinct[index].raw,
                labels={"class": classes[index]},
                split="train" if rank < first_test_rank else "test",
            )
            for rank, index in enumerate(order)
        ]
        return self.add_perturbed_copies(examples)

    def questions(self, sample: Sample | Example) -> Iterator[Question]:
        if isinstance(sample, Example) and sample.labels.get("class") in ("spam", "ham"):
            # An `Example` that the caller created has not been through `read_mail`.
            message = sanitize_message(sample.input) if isinstance(sample.input, bytes) else sample.input
            yield Question(message, sample.labels["class"])

    def check(self, prediction: Any, input: Any) -> float:
        try:
            value = (
                _PROBABILITY_BY_LABEL.get(prediction.strip().lower(), prediction)
                if isinstance(prediction, str)
                else prediction
            )
            if 0 <= (probability := float(value)) <= 1:
                return probability
        except (TypeError, ValueError):
            pass
        raise Malformed(f"{str(prediction)[:60]!r} is neither spam, ham nor a probability")

    def tally(self, truth: str, prediction: float | None) -> Tally:
        is_spam = truth == "spam"
        probability = 2.0 - 3 * is_spam if prediction is None else prediction  # worse than any prediction
        is_flagged = probability >= 0.5
        counts = Counts(int(is_spam and is_flagged), int(is_flagged and not is_spam), int(is_spam and not is_flagged))
        predicted_class = "(failed)" if prediction is None else "spam" if is_flagged else "ham"
        sums = encode_counts(counts) | {"right": float(is_flagged == is_spam)}
        return Tally(sums, {"chances": [[float(is_spam), probability]]}, {(truth, predicted_class): 1})

    def visualize_prediction(self, question: Question, prediction: float | None) -> Visualization:
        message = Message.from_bytes(question.input)
        header_text = "".join(f"{name.title()}: {message.headers.get(name, '')}\n" for name in ("from", "subject"))
        predicted_class = "" if prediction is None else "spam" if prediction >= 0.5 else "ham"
        return Visualization(f"{header_text}\n{message.text}", question.truth, predicted_class)

    def get_training_target(self, truth: str) -> str:
        return truth

    def _select_labelled(self, messages: Sequence[StoredMail], path: Path) -> list[StoredMail]:
        """Exclude outgoing mail, which no filter sees, and deleted mail, which may be spam or ham."""
        labelled = [
            mail
            for mail in messages
            if self._infer_class(mail) == "spam" or not any(map(_UNLABELLED_FOLDER.fullmatch, mail.folders))
        ]
        if not labelled:
            raise InputError(f"{path}: all its mail is in Sent, Drafts, Outbox or Trash folders, which give no class")
        if excluded_count := len(messages) - len(labelled):
            _log.warning(f"{path}: {excluded_count} message(s) in Sent, Drafts, Outbox or Trash folders are excluded")
        return labelled

    def _infer_class(self, mail: StoredMail) -> str:
        if self.spam:
            return "spam" if {name.casefold() for name in self.spam} & set(map(str.casefold, mail.folders)) else "ham"
        for mailbox_name in reversed(mail.folders):
            if (words := set(re.findall(r"[^\W\d_]+", _MAILBOX_SUFFIX.sub(" ", mailbox_name.casefold())))) & {
                *_SPAM,
                "ham",
            }:
                return "ham" if words & _NEGATIONS else "spam"
        return "ham"
