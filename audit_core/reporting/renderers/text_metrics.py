"""Text measurement without a font file. The widths are rounded up from those of Arial."""

import re
import unicodedata
from functools import cache

# XML 1.0 cannot represent most of these characters, and no font draws the others.
UNPRINTABLE_PATTERN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
LINE_BREAK_PATTERN = re.compile("\r\n|[\r\v\f\u2028\u2029]")
ELLIPSIS = "…"


def sanitize_text(text: str) -> str:
    """Return `text` with newlines for line breaks, spaces for tabs and U+FFFD for other control codes."""
    return UNPRINTABLE_PATTERN.sub("\ufffd", LINE_BREAK_PATTERN.sub("\n", text).replace("\t", " "))


def measure_text(text: str, font_size: float) -> float:
    """Return the width of the single line `text`, in the unit of `font_size`."""
    return font_size * sum(map(_get_character_width, text))


def wrap_text(text: str, width: float, font_size: float) -> list[str]:
    """Return the lines of `text` at `font_size` in `width`, breaking any word that is wider than a line.

    Lines keep their trailing whitespace, so their concatenation is the sanitized `text`.
    """
    lines, remaining_width = [""], width
    for token in re.findall(r"\n|[^\S\n]+|\S+", sanitize_text(text)):
        if token == "\n":
            lines[-1] += token
            lines.append("")
            remaining_width = width
            continue
        if not token.isspace() and lines[-1] and measure_text(token, font_size) > remaining_width:
            lines.append("")
            remaining_width = width
        for part in [token] if measure_text(token, font_size) <= width else token:
            part_width = measure_text(part, font_size)
            if part_width > remaining_width and lines[-1] and not part.isspace():
                lines.append("")
                remaining_width = width
            lines[-1] += part
            remaining_width -= part_width
    return lines


def truncate_text(text: str, width: float, font_size: float, max_line_count: int) -> str:
    """Return `text` if it takes at most `max_line_count` lines in `width`, else a prefix and an ellipsis."""
    lines = wrap_text(text, width, font_size)
    if len(lines) <= max_line_count:
        return text
    *kept_lines, last_line = lines[: max(max_line_count, 1)]
    while last_line and measure_text(last_line + ELLIPSIS, font_size) > width:
        last_line = last_line[:-1]
    return "".join(kept_lines) + last_line.rstrip() + ELLIPSIS


@cache
def _get_character_width(character: str) -> float:
    """Return the advance width of `character` in ems."""
    if character in " ijlftI.,:;'|!/[]":
        return 0.28
    if character in "r()-":
        return 0.34
    if character in "cksvxyz":
        return 0.5
    if character in "mwMW@%…→—" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.74 if character.isupper() or ord(character) > 0x2FF else 0.58
