"""A message that a filter has marked reaches a system as the same bytes as the unmarked message."""

from email.header import Header

import numpy as np
import pytest

from foxing import InputError
from foxing_eval import Example, evaluate
from foxing_eval.mail.message import Message
from foxing_eval.mail.sanitize import sanitize_message
from foxing_eval.tasks.mail import Mail

ORIGINAL = (
    b"From: ann@example.org\nSubject: Cheap   watches\nMessage-ID: <1@example.org>\n\nX-Spam-Flag is body text.\n"
)
ADDED_HEADERS = {
    "spamassassin": b"X-Spam-Status: Yes, score=9.1\n\ttests=BAYES_99\nX-Spam-Flag: YES\nX-Spam-Level: *********\n",
    "unindented continuation": b"X-Spam-Report: 9.1 points\n* 3.5 BAYES_99\n",
    "rspamd": b"X-Spamd-Result: default: True [16.00 / 15.00]\nX-Rspamd-Action: add header\nX-Spam: Yes\n",
    "microsoft": b"X-MS-Exchange-Organization-SCL: 5\nX-Forefront-Antispam-Report: SFV:SPM\nThread-Topic: [SPAM] a\n",
    "gmail": b"X-Gmail-Labels: Spam\nX-Gm-Spam: 1\nX-Gm-Phishy: 0\n",
    "proofpoint": b"X-Proofpoint-Spam-Details: rule=spam score=100\n",
    "barracuda": b"X-Barracuda-Spam-Status: Yes\nX-ASG-Tag: BULK\n",
    "bogofilter": b"X-Bogosity: Spam, tests=bogofilter, spamicity=1.0\n",
    "dspam": b"X-DSPAM-Result: Spam\nX-DSPAM-Probability: 1.0000\n",
    "server": b"Received: from localhost by quarantine.example.org\nDelivered-To: ann+spam@example.org\n",
    "client": b"Status: O\nX-Keywords: $Junk\nKeywords: Junk\nX-Mozilla-Keys: junk\n",
    "unknown product": b"Verdict : unwanted\n",
    "long header": b"X-Microsoft-Antispam-Message-Info: " + b"a" * 200_000 + b"\nX-Spam: Yes\n",
}
SUBJECT_TAGS = [
    *("***SPAM***", "*****SPAM*****", "*** SPAM ***", "**SPAM(7.2)**", "***UNCHECKED***", "*SPAM*", "##SPAM##"),
    *("[SPAM]", "[ Spam ]", "[SPAM?]", "[spam: 12.10/05.00]", "[Possible Spam]", "[Norton AntiSpam]", "[BULK]"),
    *("[QUAR]", "[PMX:####]", "{Spam?}", "(SPAM? 08.00)", "<SPAM>", "--SPAM--", "[EXTERNAL] [SPAM]", "[SPAM]:"),
    *("SPAM:", "SPAM-HIGH:", "Probable spam:", "SPAM", "SPAM: ***SPAM***"),
]


def wrap_in_report(original, content_type, message_id=b"<report@example.org>"):
    return (
        b"From: ann@example.org\nSubject: [Flagged] Cheap watches\nMessage-ID: %s\n"
        b'Content-Type: multipart/mixed; boundary="----=_1"\n\nPreamble\n\n'
        b"------=_1\nContent-Type: text/plain\n\nThe filter gave this message 9.1 points.\n"
        b"------=_1\nContent-Type: %s\nContent-Disposition: inline\n\n%s\n------=_1--\n\n"
    ) % (message_id, content_type, original)


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("product", ADDED_HEADERS)
def test_added_headers_are_removed(product, line_ending):
    for marked in (
        ADDED_HEADERS[product] + ORIGINAL,
        ORIGINAL.replace(b"\n\n", b"\n" + ADDED_HEADERS[product] + b"\n"),
    ):
        assert sanitize_message(marked.replace(b"\n", line_ending)) == ORIGINAL.replace(b"\n", line_ending)


@pytest.mark.parametrize("tag", SUBJECT_TAGS)
def test_subject_tags_are_removed(tag):
    tagged = f"{tag} Cheap   watches"
    for subject in (tagged, Header(tagged, "utf-8", maxlinelen=30).encode()):
        assert sanitize_message(ORIGINAL.replace(b"Cheap   watches", subject.encode())) == ORIGINAL


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (b"Subject: Offer [SPAM]\n", b"Subject: Offer\n"),
        (b"Subject: Re: [SPAM] [dev] Offer\n", b"Subject: Re: [dev] Offer\n"),
        (b"Subject: [SPAM]\n Re: =?iso-8859-1?q?caf=E9?=\n", b"Subject: Re: =?iso-8859-1?q?caf=E9?=\n"),
        (b"Subject: [SPAM] caf\xe9\n", b"Subject: caf\xe9\n"),
        (b"Subject: ***SPAM***\n", b""),
        (b"Subject: ZZ9 Offer\nX-Spam-Prev-Subject: Offer\n", b"Subject: Offer\n"),
        (b"X-ASG-Orig-Subj: Offer\nSubject: ZZ9 Offer\n", b"Subject: Offer\n"),
        (b"Subject: ZZ9 \nX-Spam-Prev-Subject: (nonexistent)\n", b""),
        (b"From: (ZZ9) a@example.org\nX-Spam-Prev-From: a@example.org\n", b"From: a@example.org\n"),
    ],
)
def test_rewritten_headers_are_restored(marked, expected):
    assert sanitize_message(marked + b"\nText\n") == expected + b"\nText\n"


def test_tag_inside_encoded_subject_is_removed():
    subject = Header("*** SPAM *** Café " + "très " * 30 + "bon", "utf-8").encode()
    message = Message.from_bytes(sanitize_message(f"Subject: {subject}\n\nText\n".encode()))
    assert message.headers["subject"] == "Café " + "très " * 30 + "bon"


@pytest.mark.parametrize(
    "subject", ["[spambayes] Release", "Spam is rising", "Why (not spam) matters", "*** FREE *** ham", "a - spam - b"]
)
def test_sender_subject_is_preserved(subject):
    message = f"Subject: {subject}\n\nText\n".encode()
    assert sanitize_message(message) == message


@pytest.mark.parametrize("line_ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "wrapped",
    [
        wrap_in_report(ORIGINAL, b"message/rfc822; x-spam-type=original"),
        wrap_in_report(ORIGINAL, b"text/plain; x-spam-type=original"),
        wrap_in_report(b"X-Spam: Yes\n" + ORIGINAL, b"message/rfc822", b"<1@example.org>"),
        wrap_in_report(
            wrap_in_report(ORIGINAL, b"text/plain; x-spam-type=original"), b"text/plain; x-spam-type=original"
        )
        .replace(b"=_1", b"=_2", 3)
        .removesuffix(b"=_1--\n\n")
        + b"=_2--\n",
        ORIGINAL.replace(b"\n\n", b"\n\nSPAM: ---- Start SpamAssassin results ----\nSPAM: 9 hits\nSPAM: --- End\n\n"),
    ],
    ids=["report_safe 1", "report_safe 2", "same message id", "nested", "inline report"],
)
def test_filter_report_is_removed(wrapped, line_ending):
    assert sanitize_message(wrapped.replace(b"\n", line_ending)) == ORIGINAL.replace(b"\n", line_ending)


def test_forwarded_message_is_sanitized_in_place():
    forwarded = wrap_in_report(b"X-Spam-Flag: YES\n" + ORIGINAL, b"message/rfc822")
    assert sanitize_message(forwarded) == wrap_in_report(ORIGINAL, b"message/rfc822")


def test_mutated_messages_never_raise_or_keep_the_verdict():
    rng = np.random.default_rng(0)
    message = np.frombuffer(wrap_in_report(ORIGINAL, b"message/rfc822"), np.uint8)
    for _ in range(500):
        mutant = message.copy()
        mutant[rng.integers(len(mutant), size=6)] = rng.choice(list(b'\0\n\r\xff*[:="?; '), 6)
        assert b"Bogosity" not in sanitize_message(b"X-Bogosity: Spam\n" + mutant.tobytes())


def write_messages(directory, messages):
    for name, content in messages.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)


def test_system_sees_no_verdict_and_split_follows_received_header(tmp_path):
    messages = {
        f"{'Junk' if day % 2 else 'Inbox'}/{day}.eml": (
            f"Received: by mx; {day} Jan 2020 00:00 +0000\nX-Spam-Status: {'Yes' if day % 2 else 'No'}\n"
            f"Date: {20 - day} Jan 2019 00:00 +0000\nSubject: {'[SPAM] ' * (day % 2)}Note\n\n{day}\n"
        ).encode()
        for day in range(1, 11)
    }
    write_messages(tmp_path, messages)
    examples = [Example(name, raw, labels={"class": "spam"}) for name, raw in messages.items()]
    for data, expected_days in ((tmp_path, range(7, 11)), (examples, range(1, 11))):
        inputs = []
        evaluate(data, lambda raw, inputs=inputs: inputs.append(raw) or "ham", "mail", workers=0)
        expected = {
            f"Date: {20 - day} Jan 2019 00:00 +0000\nSubject: Note\n\n{day}\n".encode() for day in expected_days
        }
        assert set(inputs) == expected


def test_outgoing_and_deleted_mail_is_not_labelled_ham(tmp_path):
    directories = ["Inbox", "Junk", "Sent Items", "INBOX.Trash", "Drafts", "Corbeille", "Consent"]
    write_messages(tmp_path, {f"{name}/1.eml": f"Subject: {name}\n\n".encode() for name in directories})
    write_messages(tmp_path, {"Inbox/2.eml": b"X-Spam-Flag: NO\nSubject: Junk\n\n"})
    classes = {example.id: example.labels["class"] for example in Mail().load_examples(tmp_path)}
    assert classes == {"Inbox/1.eml": "ham", "Consent/1.eml": "ham", "Junk/1.eml": "spam"}
    assert "Drafts/1.eml" in [example.id for example in Mail(spam="Drafts").load_examples(tmp_path)]
    write_messages(tmp_path / "Drafts", {"Sent/1.eml": ORIGINAL})
    (tmp_path / "Drafts/1.eml").unlink()
    with pytest.raises(InputError, match="all its mail is in Sent"):
        Mail().load_examples(tmp_path / "Drafts")
