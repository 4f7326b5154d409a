"""Users' text, made safe to show."""

from html import escape


def printable(value: object) -> str:
    """Control characters are spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def shortened(value: object, most: int) -> str:
    text = printable(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def html_text(value: object) -> str:
    return escape(printable(value))
