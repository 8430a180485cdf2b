"""Users' text, made fit to show."""

import re

# Controls, the marks that reorder or break a line (Unicode Annexes 9 and 14), surrogates, which can't be
# encoded, and the two non-characters that XML forbids. Joiners stay, as Persian and emoji need them.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u206f\ud800-\udfff\ufffe\uffff]"


def printable(text: object) -> str:
    r"""One line, in which whatever a terminal would obey is spelt as Python's escape for it.

    >>> print(printable("größe\x1b[2J\n"))
    größe\x1b[2J\n
    """
    if (line := str(text)).isprintable():
        return line
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], line)


def printable_lines(text: object) -> str:
    """As `printable`, for text whose line breaks are meant."""
    return "\n".join(map(printable, str(text).split("\n")))
