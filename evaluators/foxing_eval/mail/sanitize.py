"""Removes from a message what filters, servers and clients added to it, since that can reveal its class.

The message is edited as bytes. Serializing it with `email` would repair the malformed parts that mark much spam.
"""

import re
from email.header import Header
from email.message import Message

from foxing_eval.mail.message import decode_header_value, parse_message
from foxing_eval.mail.subject_tags import remove_subject_tags

ALLOWED_HEADERS = frozenset(
    [
        # RFC 5322's originator, destination, identification and informational fields
        *(b"from", b"sender", b"reply-to", b"to", b"cc", b"subject", b"date"),
        *(b"message-id", b"in-reply-to", b"references"),
        # MIME
        *(b"mime-version", b"content-type", b"content-transfer-encoding", b"content-disposition", b"content-id"),
        *(b"content-description", b"content-location", b"content-language"),
        # The sender's client
        *(b"user-agent", b"x-mailer", b"organization", b"importance", b"x-priority", b"x-msmail-priority"),
        # Mailing lists
        *(b"list-id", b"list-help", b"list-subscribe", b"list-unsubscribe", b"list-unsubscribe-post", b"list-post"),
        *(b"list-owner", b"list-archive", b"mailing-list", b"x-beenthere"),
    ]
)
_MAX_DEPTH = 20
_HEADER_END = re.compile(rb"\A(?=[\r\n])|\n(?=\r?\n)|\r(?=\r(?!\n))")
_FIELD_START = re.compile(rb"([!-9;-~]+)[ \t]*:|From ")
_ENCODED_WORD = re.compile(r"=\?[^?\s]+\?[bBqQ]\?")
# SpamAssassin and Barracuda save the value of a header that they rewrite.
_SAVED_VALUE_PREFIX = b"x-spam-prev-"
_SAVED_SUBJECT = b"x-asg-orig-subj"
_NO_SAVED_VALUE = b"(nonexistent)"
# SpamAssassin 2 puts its report at the start of the body.
_INLINE_REPORT = re.compile(rb"\A(\r?\n)\s{0,10}SPAM: -+ Start SpamAssassin results.*\n(?:SPAM:.*\n)+(?:\r?\n)?")

_Field = tuple[bytes, bytes]
"""A header's name in lower case, and all its lines. The name is empty for text before the first header."""


def sanitize_message(raw: bytes) -> bytes:
    """Return the message `raw` with only `ALLOWED_HEADERS`, without subject tags, and out of any filter's wrapper.

    Attached messages and MIME parts are treated likewise. Any bytes are accepted.
    """
    return _sanitize_entity(raw, 0)


def _sanitize_entity(raw: bytes, depth: int) -> bytes:
    head, body = _split_entity(raw)
    fields = _restore_saved_values(_parse_fields(head))
    head = b"".join(_sanitize_field(name, lines) for name, lines in fields)
    body = _INLINE_REPORT.sub(rb"\1", body)
    if depth >= _MAX_DEPTH or not re.search(rb"(?i)multipart/|message/rfc822", head):
        return head + body
    headers = parse_message(head)
    if headers.get_content_type() == "message/rfc822":
        content = _remove_separator(body)
        return head + body[: len(body) - len(content)] + _sanitize_entity(content, depth + 1)
    segments = _split_multipart(headers, body)
    part_indexes = range(2, len(segments), 2)
    for index in part_indexes:
        if (original := _extract_original(headers, segments[index])) is not None:
            return _sanitize_entity(original, depth + 1)
    for index in part_indexes:
        segments[index] = _sanitize_entity(segments[index], depth + 1)
    return head + b"".join(segments)


def _split_entity(raw: bytes) -> tuple[bytes, bytes]:
    """Return the header lines, and the body with the blank line that precedes it."""
    end = match.end() if (match := _HEADER_END.search(raw)) else len(raw)
    return raw[:end], raw[end:]


def _remove_separator(body: bytes) -> bytes:
    return body.removeprefix(b"\r").removeprefix(b"\n")


def _parse_fields(head: bytes) -> list[_Field]:
    """A line that starts no header continues the previous one, even if it is not indented."""
    fields: list[tuple[bytes, list[bytes]]] = [(b"", [])]
    for line in head.splitlines(keepends=True):
        if start := _FIELD_START.match(line):
            fields.append(((start[1] or start[0]).lower(), []))
        fields[-1][1].append(line)
    return [(name, b"".join(lines)) for name, lines in fields]


def _restore_saved_values(fields: list[_Field]) -> list[_Field]:
    saved_values: dict[bytes, bytes] = {}
    for name, lines in fields:
        if name.startswith(_SAVED_VALUE_PREFIX) or name == _SAVED_SUBJECT:
            original_name = b"subject" if name == _SAVED_SUBJECT else name.removeprefix(_SAVED_VALUE_PREFIX)
            saved_values.setdefault(original_name, lines.partition(b":")[2])
    return [
        (name, lines.partition(b":")[0] + b":" + saved_values[name] if name in saved_values else lines)
        for name, lines in fields
        if saved_values.get(name, b"").strip() != _NO_SAVED_VALUE
    ]


def _sanitize_field(name: bytes, lines: bytes) -> bytes:
    if name == b"subject":
        return _sanitize_subject(lines)
    return lines if not name or name in ALLOWED_HEADERS else b""


def _sanitize_subject(lines: bytes) -> bytes:
    """Every subject gets the same spacing, and an empty one is dropped, so that a removed tag leaves no trace."""
    line_ending = lines[len(lines.rstrip(b"\r\n")) :]
    value = re.sub(rb"[\r\n]+", b"", lines.partition(b":")[2]).strip().decode(errors="surrogateescape")
    # An encoded word's delimiters could be taken for a tag's, so only the text before the first is edited in place.
    start = match.start() if (match := _ENCODED_WORD.search(value)) else len(value)
    value = (remove_subject_tags(value[:start]) + value[start:]).rstrip(" \t")
    if match and (untagged := remove_subject_tags(decoded := decode_header_value(value))) != decoded:
        untagged = untagged.rstrip()
        is_plain = untagged.isascii() and untagged.isprintable()
        value = untagged if is_plain else Header(untagged, "utf-8").encode(maxlinelen=0)
    return b"Subject: " + value.encode(errors="surrogateescape") + line_ending if value else b""


def _split_multipart(headers: Message, body: bytes) -> list[bytes]:
    """Return the preamble, each boundary line followed by its part, and the closing boundary with the epilogue."""
    try:
        boundary = headers.get_boundary("").encode(errors="surrogateescape")
    except (ValueError, LookupError, TypeError):  # such as a parameter in an unknown encoding
        return [body]
    if not boundary or headers.get_content_maintype() != "multipart":
        return [body]
    delimiter = rb"\r?\n--" + re.escape(boundary)
    end = match.start() if (match := re.search(delimiter + rb"--[ \t]*(?:\r?\n|\Z)", body)) else len(body)
    return [*re.split(rb"(%s[ \t]*\r?\n)" % delimiter, body[:end]), body[end:]]


def _extract_original(wrapper_headers: Message, part: bytes) -> bytes | None:
    """Return the message in `part` if a filter attached it to its own report, and otherwise None.

    SpamAssassin's `report_safe` marks the part. Other filters are recognized by reusing the original's Message-ID.
    """
    head, body = _split_entity(part)
    content = _remove_separator(body)
    if re.search(rb'(?i);\s*x-spam-type="?original', head):
        return content
    if re.search(rb"(?im)^content-type:\s*message/rfc822", head):
        wrapper_id = str(wrapper_headers.get("message-id", "")).strip()
        attached_id = str(parse_message(_split_entity(content)[0]).get("message-id", "")).strip()
        if wrapper_id and wrapper_id == attached_id:
            return content
    return None
