import mailbox
import os
from email.message import EmailMessage

import numpy as np
import pytest

from foxing import InputError
from foxing_eval.mail.mailboxes import MAX_BYTES, parse_arrival_time, read_mail
from foxing_eval.mail.message import Message
from foxing_eval.mail.perturbations import PERTURBATIONS
from foxing_eval.tasks.mail import Mail

TEXT = "Le café est prêt dans la salle.\nFrom now on, bring a cup.\n"


def compose_message(text=TEXT, subject="Réunion à midi", **options):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(text, **options)
    return message


def test_mailbox_formats_yield_equal_messages(tmp_path):
    box = mailbox.mbox(tmp_path / "Inbox")
    junk = mailbox.Maildir(tmp_path / "home").add_folder("Junk")
    for store in (box, box, junk):
        store.add(compose_message())
    box.close()
    (tmp_path / "home/tmp/1").write_bytes(b"Subject: half deliv")
    (tmp_path / "a.EML").write_bytes(b"\xef\xbb\xbf" + compose_message().as_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "unescaped.mbox").write_bytes(b"From a@b Sat Jan  3 01:05:34 1996\n" + compose_message().as_bytes())
    (tmp_path / "notes.json").write_text("{}")
    stored, skipped_files = read_mail(tmp_path)
    assert sorted(mail.folders for mail in stored) == [(), ("Inbox",), ("Inbox",), ("home", "Junk"), ("unescaped",)]
    assert skipped_files == ["notes.json"]
    for message in (Message.from_bytes(mail.raw) for mail in stored):
        assert (message.headers["subject"], message.text.split()) == ("Réunion à midi", TEXT.split())
    with pytest.raises(InputError, match="holds no message"):
        read_mail(tmp_path / "notes.json")


@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "latin-1"])
def test_transfer_encodings_and_charsets_are_decoded(cte, charset):
    assert Message.from_bytes(compose_message(cte=cte, charset=charset).as_bytes()).text == TEXT


def make_message(number, head=""):
    return f"{head}From: a@example.org\nSubject: {number}\n\nFrom here on\n".encode()


def make_mbox(*messages, envelope=b"From - Wed Jan  1 10:00:00 2020\n"):
    return b"".join(envelope + item.replace(b"\nFrom here", b"\n>From here") + b"\n" for item in messages)


HAM = [make_message(1), make_message(2)]
SPAM = [make_message(3), make_message(4)]
LABELS = ("Inbox", '"Work, old",\n Opened', "Unread,Spam", "=?UTF-8?Q?Spam,Cat=C3=A9gorie?=")
STORES = {
    "Takeout": {
        "All mail Including Spam and Trash.mbox": make_mbox(
            *(make_message(index, f"X-Gmail-Labels: {item}\n") for index, item in enumerate(LABELS, 1)),
            envelope=b"From 1654@xxx Wed Jan 01 10:00:00 +0000 2020\n",
        )
    },
    "Thunderbird": {
        "Inbox": make_mbox(*HAM, make_message(3, "X-Mozilla-Status: 0009\n"), envelope=b"From \n"),
        "Inbox.msf": b"// <!-- <mdb:mork",
        "Junk.sbd/Old": make_mbox(make_message(3, "X-Mozilla-Status: 0001\nX-Mozilla-Keys: junk\n"), make_message(4)),
    },
    "Apple": {
        f"{'Junk' if item in SPAM else 'INBOX'}.mbox/Messages/{index}.emlx": b"%-9d\n%s<plist/>" % (len(item), item)
        for index, item in enumerate(HAM + SPAM)
    },
    "Dovecot": {
        "cur/1:2,S": HAM[0],
        "new/2": HAM[1],
        "cur/3:2,ST": SPAM[0],
        ".Ind&AOk-sirables/cur/3:2,S": SPAM[0],
        ".INBOX.Junk/new/4": SPAM[1],
    },
    "by hand": {
        "INBOX.Work": b"\xef\xbb\xbf" + make_mbox(*HAM),
        "spam.txt": b"\n" + make_mbox(*SPAM),
        "README": b"Note: my mail\n",
        "empty.eml": b"",
    },
}


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("store", STORES)
def test_client_mailboxes_give_classes_without_leaking_them(tmp_path, store, ending):
    for name, content in STORES[store].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if store == "Apple" else content.replace(b"\n", ending))
    (tmp_path / "lock").symlink_to("nowhere")
    examples = sorted((item.input.replace(b"\r", b""), item.labels["class"]) for item in Mail().load_examples(tmp_path))
    assert examples == [(item, "spam" if item in SPAM else "ham") for item in HAM + SPAM]


def test_corrupt_mailbox_is_read_or_rejected(tmp_path):
    contents = [content for store in STORES.values() for content in store.values() if content]
    rng = np.random.default_rng(0)
    outcomes = set()
    for index in range(400):
        mutant = np.frombuffer(contents[index % len(contents)], np.uint8).copy()
        mutant[rng.integers(len(mutant), size=4)] = rng.choice(list(b'\0\n\r\xff,:="?9 '), 4)
        (file := tmp_path / f"a{('', '.eml', '.emlx')[index % 3]}").write_bytes(mutant[: rng.integers(2 * len(mutant))])
        try:
            outcomes |= {mail.arrival_time for mail in read_mail(file)[0]}
        except InputError as error:
            outcomes.add(str(error).startswith(str(file)))
    assert outcomes == {None, True}


def test_cr_line_endings_and_oversized_mailboxes_are_rejected(tmp_path):
    (box := tmp_path / "box").write_bytes(make_mbox(*HAM).replace(b"\n", b"\r"))
    with pytest.raises(InputError, match="CR alone"):
        read_mail(tmp_path)
    box.write_bytes(make_mbox(*HAM))
    os.truncate(box, MAX_BYTES + 1)
    with pytest.raises(InputError, match="2 GB"):
        read_mail(tmp_path)


def test_html_yields_visible_text():
    html = (
        '<style>p{}</style><p>V<!-- x -->ia<b>gra</b> &amp; <a href="http://a.invalid/">more</a><script>go()</script>'
    )
    message = Message.from_bytes(compose_message(html + "<p>next", subtype="html").as_bytes())
    assert (message.text, message.links) == ("Viagra & more\nnext", ["http://a.invalid/"])


def test_received_header_overrides_date():
    assert parse_arrival_time(b"Received: by x; Thu, 1 Jan 1970 01:00:10 +0100\nDate: 1 Jan 2020 00:00 +0000\n\n") == 10
    assert parse_arrival_time(b"Date: soon\n\n") is None


@pytest.mark.parametrize("name", PERTURBATIONS)
@pytest.mark.parametrize("cte", ["base64", "quoted-printable", "8bit"])
def test_higher_level_perturbs_a_superset_of_words(name, cte):
    raw = compose_message('<p class="word">réunion</p>\n' * 500, subtype="html", cte=cte).as_bytes()
    perturbed_words = []
    for level in (0, 2, 5):
        message = Message.from_bytes(PERTURBATIONS[name](raw, level, np.random.default_rng(0)))
        perturbed_words.append(
            {(index, word) for index, word in enumerate(message.text.split("\n")) if word != "réunion"}
        )
        assert message.tags["p"] == 500
        assert len(perturbed_words[-1]) == pytest.approx(60 * level, rel=0.2)
    assert perturbed_words[0] < perturbed_words[1] < perturbed_words[2]
