"""Users' text, made safe to show."""

from rich.text import Text

from svmqp.document import printable


def shortened(value: object, most: int) -> str:
    text = printable(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def styled(value: object, style: str = "") -> Text:
    """For a terminal: nothing is read as markup, and only a new line can move the cursor."""
    return Text("\n".join(map(printable, str(value).split("\n"))), style)
