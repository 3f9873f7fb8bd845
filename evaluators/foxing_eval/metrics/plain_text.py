"""Text normalisation for vision-language models, which removes Markdown and line wrapping."""

from collections.abc import Iterable, Iterator

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["code", "reference", "html_block"])
_BREAKING_TAG = regex.compile(r"(?i)</?(br|p|div|t[drh]|li|h\d)\b")
_HYPHEN = regex.compile(r"(?<=[\p{L}\p{M}])[-‐¬⸗\xad](?:[ \t]*\n\s*)?(?=\p{L})")
_BULLET = regex.compile(r"(?<!\S)[-*+•>#|]+(?!\S)")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Khmer}\p{Thai}\p{Lao}\u3001-\u303f\uff01-\uff60]"
_WRAP = regex.compile(f"(?<={_UNSPACED}) (?={_UNSPACED})")


def plain(text: str) -> str:
    """Remove Markdown, line wrapping and intra-word hyphens from `text`. Apply it to reference and prediction.

    All intra-word hyphens are removed, because line-break hyphens cannot be distinguished from lexical ones.
    """
    words = _BULLET.sub(" ", _HYPHEN.sub("", "".join(_iter_text_fragments(_PARSER.parse(text), True)))).split()
    return _WRAP.sub("", " ".join(words))


def _iter_text_fragments(tokens: Iterable[Token], outermost: bool) -> Iterator[str]:
    for token in tokens:
        if token.type == "fence" and outermost:  # models often wrap their whole output in a code fence
            yield from _iter_text_fragments(_PARSER.parse(token.content), False)
        elif token.type == "inline":
            yield from _iter_text_fragments(token.children or (), outermost)
        elif token.type in ("text", "code_inline", "fence"):
            yield token.content
        elif token.type == "list_item_open" and token.info:  # a list's numbers are printed on the page
            yield f"{token.info}{token.markup} "
        elif token.type.endswith("break") or _BREAKING_TAG.match(token.content) or (token.block and token.nesting < 0):
            yield "\n"
