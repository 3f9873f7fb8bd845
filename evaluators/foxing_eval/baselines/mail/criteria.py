"""The filter's criteria: independent functions from a message to its features and their counts."""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Mapping
from email.utils import parsedate_tz
from functools import cached_property
from itertools import pairwise

from foxing_eval.mail import Message
from foxing_eval.mail import language as word_classes

_WORD = re.compile(r"[^\W_]+|[$€£%!]")
_ADDRESS = re.compile(r"([\w.+-]{1,64})@([\w-]+(?:\.[\w-]+)*)")
_SHAPES = str.maketrans(string.digits + string.ascii_letters, "9" * 10 + "a" * 26 + "A" * 26)
_RUNS = re.compile(r"(\w)\w+")
_HOST = re.compile(r"https?://([\w.-]+)")
_RULE = re.compile(r"^(?:-- ?$|-{20}|_{20})", re.M)
_FOOTER = 700  # characters
_FUNCTION_WORDS = word_classes.FUNCTION_WORDS["en"] | word_classes.FUNCTION_WORDS["fr"]
_LINKING = frozenset(["of", "de", "du", "des", "d", "à"])
# Only headers that the sender writes. Others, such as X-Spam-Status and Status, would leak the class.
_SENDER_HEADERS = (
    "in-reply-to", "references", "reply-to", "cc", "list-id", "list-unsubscribe", "organization", "user-agent",
    "x-mailer", "x-priority", "x-msmail-priority", "importance", "mime-version", "to", "subject", "date", "message-id",
)  # fmt: skip


class TokenizedMessage:
    """A parsed message with its tokens, which all criteria share."""

    def __init__(self, raw: bytes) -> None:
        self.message = Message.from_bytes(raw)
        self.subject = self.message.headers.get("subject", "")
        self.text = f"{self.subject}\n{_remove_list_footer(self.message)}"
        self.words: list[str] = _WORD.findall(self.text.lower())
        self.counts = Counter(self.words)

    @cached_property
    def language(self) -> str:
        return word_classes.detect_language(self.counts)

    @cached_property
    def pairs(self) -> Counter[tuple[str, str]]:
        return Counter(pairwise(self.words))

    def count_word_classes(self, classes: Mapping[str, frozenset[str]]) -> Counter[str]:
        """Count the words and two-word phrases of each of `classes`."""
        return Counter({name: self._count_occurrences(words) for name, words in classes.items()})

    def compute_rate_features(self, counts: Mapping[str, int]) -> dict[str, float]:
        """Convert each of `counts` to a binary feature that names its quantized rate per thousand words."""
        return {f"{name} {_quantize_count(1000 * count / (len(self.words) + 20))}": 1 for name, count in counts.items()}

    def _count_occurrences(self, words: frozenset[str]) -> int:
        phrases = (word.partition(" ")[::2] for word in words if " " in word)
        return sum(self.counts[word] for word in words & self.counts.keys()) + sum(
            self.pairs[phrase] for phrase in phrases
        )


Criterion = Callable[[TokenizedMessage], Mapping[str, float]]


def extract_header_features(mail: TokenizedMessage) -> dict[str, float]:
    """The language, the sender, the recipients and the date."""
    header_values = mail.message.headers
    features = [
        f"language {mail.language}",
        *(f"{'has' if name in header_values else 'no'} {name}" for name in _SENDER_HEADERS),
    ]
    if senders := _ADDRESS.findall(header_values.get("from", "").lower()):
        user, domain = senders[-1]  # a name may be made to look like an address
        features += [f"from {user}@{domain}", f"from {domain}", f"from .{domain.rpartition('.')[2]}"]
        features += ["from digits"] * any(map(str.isdigit, user))
        features += ["id of another domain"] * (domain not in header_values.get("message-id", "").lower())
    shape = _RUNS.sub(r"\1", header_values.get("message-id", "").partition("@")[0].translate(_SHAPES))
    features.append(f"id like {shape[:12]}")
    features.append(
        f"recipients {_quantize_count(header_values.get('to', '').count('@') + header_values.get('cc', '').count('@'))}"
    )
    features += [
        f"mailer {word}"
        for word in header_values.get("x-mailer", header_values.get("user-agent", "")).lower().split()[:2]
    ]
    features += [f"subject {word}" for word in _WORD.findall(mail.subject.lower())[:1]]
    features += ["subject in capitals"] * mail.subject.isupper() + ["subject with gaps"] * ("     " in mail.subject)
    features += [f"subject with {sign}" for sign in "!$?%" if sign in mail.subject]
    date = parsedate_tz(header_values.get("date", ""))
    features.append(
        "no valid date"
        if not date or abs(date[9] or 0) > 50_400
        else f"sent by {'day' if 7 <= date[3] < 22 else 'night'}"
    )
    return dict.fromkeys(features, 1)


def extract_word_features(mail: TokenizedMessage) -> dict[str, float]:
    """Word counts, with plurals reduced to the singular."""
    features: dict[str, float] = {}
    for word, count in mail.counts.items():
        if len(word) < 25:
            term = word[:-1] if len(word) > 3 and word[-1] == "s" and word[-2] not in "sui" else word
            features[term] = features.get(term, 0) + count
    return features


def extract_compound_features(mail: TokenizedMessage) -> dict[str, float]:
    """Two lexical words in a row, or joined by `of` or `de`: the commonest shapes of a noun phrase."""
    lexical = {word for word in mail.counts if word.isalpha() and len(word) < 25} - _FUNCTION_WORDS
    features: dict[str, float] = {
        f"{first} {second}": count
        for (first, second), count in mail.pairs.items()
        if first in lexical and second in lexical
    }
    for first, link, second in zip(mail.words, mail.words[1:], mail.words[2:], strict=False):
        if link in _LINKING and first in lexical and second in lexical:
            features[f"{first} {link} {second}"] = 1
    return features


def extract_layout_features(mail: TokenizedMessage) -> dict[str, float]:
    """Parts, markup, links, length, capitals and signs."""
    message = mail.message
    text = mail.text
    hosts = _HOST.findall(" ".join([text, *message.links]))
    counts = {f"sign {sign}": text.count(sign) for sign in "!$%*#&=_"}
    counts["capitals"] = sum(map(str.isupper, text.split()))
    counts["numbers"] = sum(count for word, count in mail.counts.items() if word.isdigit())
    counts |= {"links": len(hosts), "quoted lines": text.count("\n>"), "paragraphs": text.count("\n\n")}
    counts["undecodable"] = text.count("\ufffd")
    features = [
        f"words {_quantize_count(len(mail.words))}",
        *(f"part {kind}" for kind in message.parts),
        *message.defects,
    ]
    features += [
        f"<{tag}>" for tag in ("img", "table", "font", "form", "center", "h1", "script") if tag in message.tags
    ]
    features += ["link to a number"] * any(host.replace(".", "").isdigit() for host in hosts)
    features += ["signature"] * ("\n-- \n" in text)
    return mail.compute_rate_features(counts) | dict.fromkeys(features, 1)


def extract_discourse_features(mail: TokenizedMessage) -> dict[str, float]:
    """The markers of cause, purpose, opposition and other relations."""
    return mail.compute_rate_features(mail.count_word_classes(word_classes.DISCOURSE))


def extract_syntax_features(mail: TokenizedMessage) -> dict[str, float]:
    """Negation, questions, exclamations, the passive, and how long the sentences are."""
    counts = mail.count_word_classes(word_classes.SYNTAX)
    (auxiliaries, endings) = word_classes.PASSIVES["fr" if mail.language == "fr" else "en"]
    counts["passive"] = sum(
        count for (first, second), count in mail.pairs.items() if first in auxiliaries and second.endswith(endings)
    )
    counts["interrogative"], counts["exclamative"] = (
        mail.text.count(f"{sign} ") + mail.text.count(f"{sign}\n") for sign in "?!"
    )
    counts["sentences"] = mail.text.count(". ") + mail.text.count(".\n")
    return mail.compute_rate_features(counts)


def extract_enunciation_features(mail: TokenizedMessage) -> dict[str, float]:
    """Pronouns, tenses and reported speech."""
    counts = mail.count_word_classes(word_classes.ENUNCIATION)
    for tense, endings in word_classes.TENSE_ENDINGS.get(mail.language, {}).items():
        counts[tense] += sum(count for word, count in mail.counts.items() if word.endswith(endings) and len(word) > 4)
    return mail.compute_rate_features(counts)


CRITERIA: dict[str, Criterion] = {
    "headers": extract_header_features,
    "words": extract_word_features,
    "compounds": extract_compound_features,
    "layout": extract_layout_features,
    "discourse": extract_discourse_features,
    "syntax": extract_syntax_features,
    "enunciation": extract_enunciation_features,
}


def _remove_list_footer(message: Message) -> str:
    """A mailing list appends its footer to every message, including spam."""
    if message.headers.keys().isdisjoint(("list-id", "mailing-list", "x-beenthere")):
        return message.text
    rule = _RULE.search(message.text, max(len(message.text) - _FOOTER, 0))
    return message.text[: rule.start()] if rule else message.text


def _quantize_count(amount: float) -> str:
    """Return the name of a bin. Bins grow threefold, so that a linear profile can favour an intermediate value."""
    low = 3 ** int(math.log(amount + 1e-9, 3)) if amount >= 1 else 0
    return f"{low}-{3 * low - 1}" if low else "0"
