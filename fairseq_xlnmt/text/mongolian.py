"""What is particular to the traditional Mongolian script."""

import re
from collections.abc import Iterable

from fairseq_xlnmt.errors import UserError

VARIATION_SELECTORS = "\u180b\u180c\u180d\u180f"
# Where a separately written suffix begins. U+180E also sets off a word's own final a or e, and is no joint there.
JOINT = re.compile(f"\u202f|\u180e(?![\u1820\u1821][{VARIATION_SELECTORS}]?(?![\u1820-\u18aa{VARIATION_SELECTORS}]))")

_MENKSOFT = re.compile("[\ue234-\ue34f]")
_LETTERS = re.compile(r"[^\W\d_]")


def count_menksoft(lines: Iterable[str], name: object) -> int:
    """Count stray Menksoft glyph codes, and refuse the file `name` if they are a real part of its text."""
    glyphs = letters = 0
    for line in lines:
        found = len(_MENKSOFT.findall(line))
        glyphs += found
        # Counting letters is slow, and only the lines with glyph codes need the exact figure.
        letters += len(_LETTERS.findall(line)) if found else len(line)
    if glyphs > max(7, letters / 10) or glyphs > max(2, letters):
        raise UserError(
            f"{name} is in Menksoft's private-use code ({glyphs} characters in U+E234-E34F), not Unicode Mongolian; "
            "convert it to Unicode first, for example with the program meco"
        )
    return glyphs
