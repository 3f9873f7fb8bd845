"""Parses a message. Nothing in it is fetched or executed, and no attachment is opened."""

import email
import email.message
from codecs import BOM_UTF8
from collections import Counter
from dataclasses import dataclass, field
from email.errors import MessageError
from email.header import decode_header
from email.parser import BytesHeaderParser
from email.policy import Compat32

from lxml import etree

MAX_BYTES = 2_000_000
"""The rest of a message is not parsed."""
MAX_CHARACTERS = 12_000
"""The rest of a message's text is discarded."""

_MAX_HTML = 100_000
_MAX_HEADER = 1000
_MAX_PARTS = 200  # which also bounds their nesting
_LINE_BREAK_TAGS = ("p", "br", "div", "td", "tr", "li", "title", "h1", "h2", "h3", "h4")


class _BoundedHeaderPolicy(Compat32):
    """Compat32 is several times faster than the default policy, and raises on fewer malformed messages."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        # Parsing Content-Type is quadratic in its number of parameters.
        return name, value[:_MAX_HEADER] if name.lower() == "content-type" else value


_POLICY = _BoundedHeaderPolicy(max_line_length=None)


@dataclass(frozen=True)
class Message:
    headers: dict[str, str]
    """The first decoded value of each header, by its lower-case name."""
    text: str
    """The plain parts, and the visible text of the HTML ones."""
    parts: list[str] = field(default_factory=list)
    """The content type of each part."""
    tags: Counter[str] = field(default_factory=Counter)
    links: list[str] = field(default_factory=list)
    """The `href` and `src` attributes of HTML parts."""
    defects: list[str] = field(default_factory=list)

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Message":
        """Parse `raw`. Any bytes are accepted."""
        root_part = parse_message(raw)
        texts = []
        tags = Counter[str]()
        links = list[str]()
        headers = {name.lower(): value for name, value in reversed(list(root_part.raw_items()))}
        parts = list(root_part.walk())
        for part in parts:
            if (text := extract_part_text(part)) and part.get_content_subtype() == "html":
                text = _extract_visible_text(text[:_MAX_HTML], tags, links)
            texts.append(text[:MAX_CHARACTERS])
        return cls(
            {name: decode_header_value(value) for name, value in headers.items()},
            "\n".join(filter(None, texts))[:MAX_CHARACTERS].replace("\r", ""),
            [part.get_content_type() for part in parts],
            tags,
            links,
            [type(defect).__name__ for part in parts for defect in part.defects],
        )


def parse_message(raw: bytes) -> email.message.Message:
    """Parse `raw`. A message whose MIME structure cannot be parsed becomes its headers and a single body."""
    raw = raw[:MAX_BYTES].removeprefix(BOM_UTF8).lstrip()
    try:
        if raw.lower().count(b"content-type") <= _MAX_PARTS:
            return email.message_from_bytes(raw, policy=_POLICY)
    except (ValueError, LookupError, TypeError, RecursionError):  # such as a boundary in a broken encoding
        pass
    return BytesHeaderParser(policy=_POLICY).parsebytes(raw)


def extract_part_text(part: email.message.Message) -> str:
    """Return the decoded text of `part`, or an empty string unless it is text or a multipart without its boundary."""
    if part.is_multipart() or part.get_content_maintype() not in ("text", "multipart"):
        return ""
    content = part.get_payload(decode=True)
    try:
        charset = part.get_content_charset()
    except (ValueError, TypeError):
        charset = None
    return _decode_text(content, charset) if isinstance(content, bytes) else ""


def decode_header_value(value: str) -> str:
    """Decode the RFC 2047 encoded words and the non-ASCII bytes in the header `value`."""
    value = value[:_MAX_HEADER]
    if not value.isascii():
        value = _decode_text(value.encode(errors="surrogateescape"), None)
    if "=?" not in value:
        return value
    try:
        fragments = decode_header(value)
    except (MessageError, ValueError):
        return value
    return "".join(
        fragment if isinstance(fragment, str) else _decode_text(fragment, charset or "raw-unicode-escape")
        for fragment, charset in fragments
    )


def _decode_text(content: bytes, charset: str | None) -> str:
    """Decode with the declared `charset`, or as UTF-8 if no such character set exists."""
    try:
        text = content.decode("utf-8" if charset in (None, "us-ascii", "punycode") else str(charset), "replace")
    except (LookupError, ValueError):
        text = content.decode("utf-8", "replace")
    return text if text.isascii() else text.encode(errors="replace").decode()  # UTF-7 can give lone surrogates


def _extract_visible_text(html: str, tags: Counter[str], links: list[str]) -> str:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, no_network=True)
    try:
        root = etree.fromstring(html.encode(), parser)
    except etree.LxmlError:
        root = None
    if root is None:
        return ""
    tags.update(str(element.tag) for element in root.iter())
    links += [link for element in root.iter("a", "img") if (link := element.get("href") or element.get("src"))]
    etree.strip_elements(root, "script", "style", with_tail=False)
    fragments = []
    for event, element in etree.iterwalk(root, ("start", "end")):
        if event == "start":
            fragments += ["\0" * (element.tag in _LINE_BREAK_TAGS), element.text or ""]
        else:
            fragments.append(element.tail or "")
    return "\n".join(filter(None, (" ".join(line.split()) for line in "".join(fragments).split("\0"))))
