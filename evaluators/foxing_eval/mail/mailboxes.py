"""Reads directories of messages, mbox files and Maildirs, as mail clients and Google Takeout write them."""

import csv
import logging
import mmap
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from email.parser import BytesHeaderParser
from email.utils import mktime_tz, parsedate_tz
from itertools import pairwise
from pathlib import Path, PurePosixPath

from foxing.core import InputError
from foxing.runtime import list_files_recursively, to_printable_name
from foxing_eval.mail.message import decode_header_value
from foxing_eval.mail.sanitize import sanitize_message

MAX_BYTES = 2_000_000_000
"""The size limit of a collection, which is held in memory."""

_MAX_HEAD_BYTES = 100_000  # the length of the prefix that is searched for headers
_HEADER = rb"[A-Za-z][!-9;-~]*:"
# Not every writer escapes a line of text that starts with `From `. An envelope has a time or nothing, then headers.
_ENVELOPE = re.compile(rb"\nFrom (?=-? ?\r?\n|.*\d:\d\d).*\n(?=%s)" % _HEADER)
_MAIL_HEADER = re.compile(rb"(?i)(?:^|[\r\n])(?:from|to|subject|received|message-id):")
# Thunderbird's and IMAP's flags on a deleted message that is still in the file, and Pine's internal message.
_DELETED_FLAG = re.compile(rb"(?m)^(?:X-Mozilla-Status: [0-9a-f]{3}[89a-f]|X-Status: [AFT]*D|X-IMAP: \d)")
_MAILDIR_DELETED_FLAG = re.compile(r"[:;!]2,[A-Z]*T")  # the same flag, in the name of a Maildir's file
_GMAIL_LABELS = re.compile(rb"(?im)^x-gmail-labels:(.*(?:\n[ \t].*)*)")


@dataclass(frozen=True)
class StoredMail:
    id: str
    folders: tuple[str, ...]
    """The mailbox names, outermost first. An mbox file is a mailbox, and so is each Gmail label."""
    raw: bytes
    """The result of `sanitize_message`, so without anything that a filter, a server or a client added."""
    arrival_time: float | None
    """In seconds since 1970, from the headers as they were stored."""


def read_mail(path: str | Path) -> tuple[list[StoredMail], list[str]]:
    """Every message at or under `path`, and the names of the files that hold none, the largest first."""
    if not (path := Path(path)).exists():
        raise InputError(f"{path}: no such file or directory")
    root, files = (path, _list_files(path)) if path.is_dir() else (path.parent, [path])
    names = {file: PurePosixPath(to_printable_name(file.relative_to(root).as_posix())) for file in files}
    try:
        sizes = {file: file.stat().st_size for file in files if file.is_file()}
        mail_files = dict.fromkeys(filter(_is_mail, sizes))
        if sum(sizes[file] for file in mail_files) > MAX_BYTES:
            raise InputError(f"{path}: past the limit of {MAX_BYTES // 10**9} GB of mail; use a subset of it")
        entries = [mail for file in mail_files for mail in _read_messages(file, names[file])]
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from error
    if len(messages := [mail for mail in entries if mail]) < len(entries):
        logging.getLogger("foxing").warning(f"{path}: {len(entries) - len(messages)} deleted message(s) are left out")
    if not messages:
        raise InputError(
            f"{path}: holds no message; expected .eml or .emlx files, mbox files or Maildirs, "
            "so unpack archives, and convert Outlook's .pst and .msg files"
        )
    skipped_files = sorted((file for file in files if file not in mail_files), key=lambda file: -sizes.get(file, 0))
    return messages, [str(names[file]) for file in skipped_files]


def parse_arrival_time(raw: bytes) -> float | None:
    """Return the time of the message `raw` in Unix seconds. `Received` takes precedence, since a sender can forge
    `Date`.
    """
    headers = BytesHeaderParser().parsebytes(_extract_head(raw))
    for timestamp in (*headers.get_all("received", []), *headers.get_all("date", [])):
        try:
            if date := parsedate_tz(str(timestamp).rpartition(";")[2]):
                return mktime_tz((*date[:9], date[9] or 0))
        except (ValueError, OverflowError):
            continue
    return None


def _list_files(directory: Path) -> list[Path]:
    """Includes a Maildir's hidden subdirectories, such as `.Junk`, and excludes the incomplete deliveries in `tmp`."""
    files = list_files_recursively(directory)
    for subdirectory in sorted([*directory.rglob(".*/cur"), *directory.rglob(".*/new")]):
        files += list_files_recursively(subdirectory) if subdirectory.is_dir() else []
    return [file for file in files if not (file.parent.name == "tmp" and _is_in_maildir(file))]


def _is_in_maildir(file: Path) -> bool:
    return file.parent.name in ("cur", "new", "tmp") and (file.parent.parent / "cur").is_dir()


def _is_mail(file: Path) -> bool:
    with file.open("rb") as stream:
        start = _strip_preamble(stream.read(_MAX_HEAD_BYTES))
    has_mail_name = file.suffix.lower() in (".eml", ".emlx") or _is_in_maildir(file)
    has_mail_headers = (has_mail_name or re.match(rb"From |" + _HEADER, start)) and _MAIL_HEADER.search(
        _extract_head(start)
    )
    return bool(has_mail_headers or _ENVELOPE.match(b"\n" + start))


def _read_messages(file: Path, name: PurePosixPath) -> Iterator[StoredMail | None]:
    """Yields None for a message that is flagged as deleted."""
    in_maildir = _is_in_maildir(file)
    suffix = file.suffix.lower()
    folders = tuple(map(_decode_mailbox_name, name.parts[: -1 - in_maildir]))
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        envelope = _strip_preamble(content[:_MAX_HEAD_BYTES]).partition(b"\n")[0]
        if in_maildir or not envelope.startswith(b"From "):
            raw = _strip_preamble(content[:])
            if suffix == ".emlx" and (length := re.match(rb"(\d{1,10}) *\r?\n", raw)):  # a property list follows it
                raw = raw[length.end() :][: int(length[1])]
            yield (
                None
                if in_maildir and _MAILDIR_DELETED_FLAG.search(file.name)
                else _create_mail(str(name), folders, raw)
            )
            return
        if b"\r" in envelope.rstrip():
            raise InputError(f"{file}: its lines end in CR alone, which an mbox's may not; save it with LF or CRLF")
        first = content.find(envelope) + len(envelope) + 1
        envelope_spans = [
            (0, first),
            *(match.span() for match in _ENVELOPE.finditer(content, first)),
            (len(content), 0),
        ]
        # A Takeout file is named after all its labels, and a saved message after its subject, so neither is a mailbox
        # name.
        is_takeout = re.match(rb"From \d+@xxx ", envelope)
        is_saved = suffix in (".txt", ".eml") and len(envelope_spans) == 2
        for number, ((_, start), (end, _)) in enumerate(pairwise(envelope_spans), 1):
            escaped = re.sub(rb"\n\r?\n\Z", b"\n", content[start : end + 1])  # a blank line separates two messages
            raw = re.sub(rb"\n>(>*From )", rb"\n\1", escaped)
            mailbox_names = (
                _read_gmail_labels(raw) if is_takeout else [] if is_saved else [_decode_mailbox_name(name.name)]
            )
            yield (
                None
                if _DELETED_FLAG.search(_extract_head(escaped))
                else _create_mail(f"{name}#{number}", (*folders, *mailbox_names), raw)
            )


def _create_mail(mail_id: str, folders: tuple[str, ...], raw: bytes) -> StoredMail:
    return StoredMail(mail_id, folders, sanitize_message(raw), parse_arrival_time(raw))


def _strip_preamble(content: bytes) -> bytes:
    return content.removeprefix(BOM_UTF8).lstrip()


def _extract_head(raw: bytes) -> bytes:
    blank_line = re.search(rb"\n\r?\n", raw[:_MAX_HEAD_BYTES])
    return raw[: blank_line.start() + 1 if blank_line else _MAX_HEAD_BYTES]


def _read_gmail_labels(raw: bytes) -> list[str]:
    match = _GMAIL_LABELS.search(_extract_head(raw))
    labels = decode_header_value(match[1].decode(errors="replace")) if match else ""
    return next(csv.reader([" ".join(labels.split())]))


def _decode_mailbox_name(name: str) -> str:
    """Return the display name. IMAP encodes `é` as `&AOk-`."""
    name = re.sub(r"(?i)^\.|\.(mbox|mbx|mbs|sbd|txt|eml)$", "", name)
    name = re.sub(r"&([A-Za-z0-9+]{3,})-", _decode_utf7, name)
    return unicodedata.normalize("NFC", name)


def _decode_utf7(code: re.Match[str]) -> str:
    """A name such as `R&Dept-2020` only looks encoded."""
    text = f"+{code[1]}-".encode().decode("utf-7", "replace")
    return text if text.isalpha() else code[0]
