"""Font loading, character coverage, text shaping and glyph rasterization."""

import threading
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Protocol

import freetype
import numpy as np
import regex
import uharfbuzz as hb

from foxing.core import Array, InputError, import_extra, suggest_name
from foxing.runtime import expand_paths

BUILT_IN_FONTS = {
    "eb-garamond": ("fontpkg_eb_garamond", "files/EBGaramond[wght].ttf"),
    "crimson-text": ("fontpkg_crimson_text", "files/CrimsonText-Regular.ttf"),
    "libre-baskerville": ("fontpkg_libre_baskerville", "files/LibreBaskerville[wght].ttf"),
    "cardo": ("fontpkg_cardo", "files/Cardo-Regular.ttf"),
    "eb-garamond-italic": ("fontpkg_eb_garamond", "files/EBGaramond-Italic[wght].ttf"),
    "libre-baskerville-italic": ("fontpkg_libre_baskerville", "files/LibreBaskerville-Italic[wght].ttf"),
    "crimson-text-bold": ("fontpkg_crimson_text", "files/CrimsonText-Bold.ttf"),
    "arimo": ("fontpkg_arimo", "files/Arimo[wght].ttf"),
    "ibm-plex-mono": ("fontpkg_ibm_plex_mono", "files/IBMPlexMono-Regular.ttf"),
}
_BOOK_FONT_COUNT = 4  # the leading entries of `BUILT_IN_FONTS`, which pages use by default
EXTRA_FONTS = {
    "amiri": ("fontpkg_amiri", "files/Amiri-Regular.ttf"),
    "noto-sans-devanagari": ("fontpkg_noto_sans_devanagari", "files/NotoSansDevanagari[wdth,wght].ttf"),
    "noto-sans-khmer": ("fontpkg_noto_sans_khmer", "files/NotoSansKhmer[wdth,wght].ttf"),
    "noto-sans-cjk": ("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
}
"""The fonts that the `scripts` extra installs."""
_SCRIPT_PATTERNS = {
    "amiri": r"\p{scx=Arabic}",
    "noto-sans-devanagari": r"\p{scx=Devanagari}",
    "noto-sans-khmer": r"\p{scx=Khmer}",
    "noto-sans-cjk": r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Bopomofo}\p{ea=F}]",
}
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_SUFFIXES = (".ttf", ".otf", ".ttc")


@dataclass(frozen=True, eq=False)
class GlyphRun:
    """Text shaped in one font and one direction. Lengths are in ems."""

    font: "Typeface"
    glyphs: Array
    """One row per glyph, from left to right: glyph ID, x, y (downwards) and cluster index."""
    clusters: tuple[str, ...]
    """The text of each cluster, in logical order."""
    advance: float


class Typeface(Protocol):
    """A source of glyphs for typesetting: a font file, or glyphs extracted from a scan."""

    name: str
    space_width: float
    """In ems."""

    def covers_text(self, text: str) -> bool: ...

    def shape_text(self, text: str, right_to_left: bool, language: str, /) -> GlyphRun: ...

    def render_glyph(self, glyph: int, em: float, /) -> tuple[Array, int, int]:
        """Return the coverage (0 to 255) of `glyph` at `em` pixels per em, and its left and top offsets."""


class Font:
    """A TrueType or OpenType file at `path`, shaped by HarfBuzz and rasterized by FreeType."""

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        try:
            data = path.read_bytes()
            self._outlines = freetype.Face(BytesIO(data))
        except (OSError, freetype.FT_Exception) as error:
            raise InputError(f"{path}: cannot be read as a font ({error})") from error
        self._shaper = hb.Font(hb.Face(data))
        self._lock = threading.Lock()
        if not self._outlines.is_scalable or not self._shaper.face.glyph_count:
            raise InputError(f"{path}: not a TrueType or OpenType font with outlines")
        self._units_per_em = self._shaper.face.upem
        self.has_character = cache(self._has_character)
        self.shape_text = lru_cache(20_000)(self._shape_text)
        self.render_glyph = lru_cache(4_000)(self._render_glyph)
        self.space_width = self.shape_text(" ", False, "und").advance if self._shaper.get_nominal_glyph(32) else 0.25

    def covers_text(self, text: str) -> bool:
        return all(map(self.has_character, text))

    def _has_character(self, character: str) -> bool:
        """A glyph without an outline counts as missing, since it would have ground truth but no ink."""
        if _IGNORABLE.match(character):
            return True
        glyph = self._shaper.get_nominal_glyph(ord(character))
        return bool(glyph and (extents := self._shaper.get_glyph_extents(glyph)) and extents.width)

    def _shape_text(self, text: str, right_to_left: bool, language: str) -> GlyphRun:
        buffer = hb.Buffer()
        buffer.add_codepoints(list(map(ord, text)))
        # never the machine's locale
        buffer.direction = "rtl" if right_to_left else "ltr"
        buffer.language = language
        buffer.flags = hb.BufferFlags.REMOVE_DEFAULT_IGNORABLES | hb.BufferFlags.DO_NOT_INSERT_DOTTED_CIRCLE
        buffer.guess_segment_properties()
        hb.shape(self._shaper, buffer)
        infos = buffer.glyph_infos
        starts = sorted({info.cluster for info in infos})
        rows = []
        pen_x = 0
        for info, position in zip(infos, buffer.glyph_positions or (), strict=True):
            x = (pen_x + position.x_offset) / self._units_per_em
            y = -position.y_offset / self._units_per_em
            rows.append((info.codepoint, x, y, bisect_left(starts, info.cluster)))
            pen_x += position.x_advance
        clusters = tuple(text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))
        return GlyphRun(self, np.array(rows).reshape(-1, 4), clusters, pen_x / self._units_per_em)

    def _render_glyph(self, glyph: int, em: float) -> tuple[Array, int, int]:
        flags = freetype.FT_LOAD_RENDER | freetype.FT_LOAD_NO_HINTING | freetype.FT_LOAD_NO_BITMAP
        with self._lock:
            try:
                self._outlines.set_char_size(max(1, round(em * 64)))
                self._outlines.load_glyph(glyph, flags)
            except freetype.FT_Exception as error:
                raise InputError(f"{self.path}: its glyph {glyph} is damaged ({error}); use another font") from error
            slot = self._outlines.glyph
            bitmap = slot.bitmap
            coverage = np.array(bitmap.buffer, np.uint8).reshape(bitmap.rows, bitmap.pitch)[:, : bitmap.width]
            return coverage, slot.bitmap_left, -slot.bitmap_top


@lru_cache(16)
def open_fonts(names: tuple[Path, ...]) -> tuple[Font, ...]:
    """Load the fonts in `names`, each a built-in name, a file or a directory."""
    fonts = []
    for name in names:
        if name.name in BUILT_IN_FONTS | EXTRA_FONTS and not name.exists():
            fonts.append(_load_built_in_font(name.name))
        elif not name.suffix and not name.exists():
            hint = suggest_name(name.name, BUILT_IN_FONTS | EXTRA_FONTS)
            raise InputError(f"fonts: {name.name!r} is neither a directory nor a built-in font; {hint}")
        else:
            fonts += [Font(path.stem, path) for path in expand_paths([name], _SUFFIXES)]
    return tuple(fonts)


def load_book_fonts() -> tuple[Font, ...]:
    """Load the default fonts of a page."""
    return tuple(map(_load_built_in_font, list(BUILT_IN_FONTS)[:_BOOK_FONT_COUNT]))


def find_fallback_fonts(fonts: tuple[Font, ...], clusters: Iterable[str]) -> tuple[Font, ...]:
    """Return the book fonts, and the `EXTRA_FONTS` for the `clusters` that neither they nor `fonts` cover."""
    all_fonts = (*fonts, *load_book_fonts())
    missing = "".join(cluster for cluster in clusters if not any(font.covers_text(cluster) for font in all_fonts))
    return (
        *load_book_fonts(),
        *(_load_built_in_font(name) for name, script in _SCRIPT_PATTERNS.items() if regex.search(script, missing)),
    )


@cache
def _load_built_in_font(name: str) -> Font:
    package, file = (BUILT_IN_FONTS | EXTRA_FONTS)[name]
    return Font(name, Path(str(files(import_extra(package, "scripts") if name in EXTRA_FONTS else package) / file)))
