"""HTML in which text is escaped unless it is known to be markup."""

import html
from collections.abc import Iterable, Sequence

from . import words


class Markup(str):
    """What `tag` made. Any other string is text, and joining strings makes text again."""

    __slots__ = ()


def _escaped(content: object) -> str:
    return content if isinstance(content, Markup) else html.escape(words.printable(content))


def tag(element: str, /, *content: object, **attributes: str) -> Markup:
    """`class_="a"` gives `class="a"`, and `data_file` gives `data-file`."""
    settings = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{_escaped(value)}"'
        for name, value in attributes.items()
    )
    if element in ("img", "meta", "link"):
        return Markup(f"<{element}{settings}>")
    ending = "" if element in ("td", "th", "span", "a", "strong", "code") else "\n"
    return Markup(f"<{element}{settings}>{''.join(map(_escaped, content))}</{element}>{ending}")


def table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()
) -> Markup:
    looks = [{"class_": "number"} if column in numeric else {} for column in columns]

    def line(element: str, cells: Sequence[object]) -> Markup:
        pairs = zip(cells, looks, strict=True)
        return tag("tr", *(tag(element, cell, **look) for cell, look in pairs))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", columns)), body), class_="scroll")


def folded(summary: str, *content: object) -> Markup:
    return tag("details", tag("summary", summary), *content)
