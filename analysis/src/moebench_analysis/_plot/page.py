"""report.html: one file with no script, which asks for nothing else."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import resources

import pandas as pd

from . import drain, style, words
from .inputs import Inputs
from .markup import Markup, folded, table, tag
from .shown import Shown, describe
from .subject import Subject, subject_of
from .verdict import NOT_JUDGED, Verdict, health_note, verdict_of

GENERATOR = "moebench-plot"
_MOST_LINES = 5
_MOST_FINDINGS = 500
_MOST_CASES = 2000
_MOST_CARDS = 4
#: Beside a comparison or a plan, a run's green OK would be read as a verdict on its speed.
_COMPLETE = "COMPLETE"
_LOOKS = {"OK": "good", _COMPLETE: "neutral", style.PREDICTED: "predicted"}
_LOOKS |= dict.fromkeys(
    ("INCOMPLETE", "NOT DIAGNOSED", "UNDECIDED", "NOT COMPARED", NOT_JUDGED), "doubtful"
)
_UNCOMPARED = (
    "These two runs are overlaid but not compared, since their cases or devices differ. "
    "'moebench compare' can match by kind of link or with --ignore; draw the folder of its --out."
)
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass
class Picture:
    file: str
    content: bytes
    title: str
    caption: str


@dataclass
class Section:
    title: str
    #: Pictures, and sentences about what was left out.
    items: list[Picture | str] = field(default_factory=list)


def _look(grade: str, judged: bool = True) -> str:
    """Green is kept for a speed that was judged."""
    return "neutral" if grade == "OK" and not judged else _LOOKS.get(grade, "bad")


def _badge(grade: str, judged: bool = True) -> Markup:
    return tag("span", grade, class_=f"grade {_look(grade, judged)}")


def _badges(shown: Shown, verdict: Verdict) -> list[Markup]:
    grades = dict.fromkeys([verdict.grade, *["SLOW"] * bool(shown.run.slow), *style.marks(shown)])
    return [_badge(grade, verdict.judged) for grade in grades]


def _listed(heading: str, lines: list[str]) -> list[Markup]:
    items = [tag("li", line) for line in lines]
    if len(items) <= _MOST_LINES + 1:
        return [tag("h4", heading), tag("ul", *items)]
    rest = folded(f"{len(items) - _MOST_LINES:,} more", tag("ul", *items[_MOST_LINES:]))
    return [tag("h4", heading), tag("ul", *items[:_MOST_LINES]), rest]


def _findings(shown: Shown) -> list[Markup]:
    parts = [tag("h4", "Findings"), tag("p", health_note(shown))]
    findings = shown.run.findings
    if findings is not None and len(findings):
        rates = ["measured GB/s", "expected GB/s"]
        rows = [
            (kind, subject, peer, words.number(measured), words.number(expected), detail)
            for kind, subject, peer, measured, expected, detail in findings.to_numpy()
        ]
        parts.append(
            table(["kind", "subject", "peer", *rates, "detail"], rows[:_MOST_FINDINGS], rates)
        )
        if len(rows) > _MOST_FINDINGS:
            parts.append(tag("p", f"These are the first {_MOST_FINDINGS}.", class_="quiet"))
    return parts


def _card(shown: Shown, verdict: Verdict) -> Markup:
    return tag(
        "article",
        tag("h3", *_badges(shown, verdict), shown.name),
        *drain.answer(shown),
        *drain.verdicts(shown),
        *(tag("p", text, class_="answer") for text in shown.run.slow[:1]),
        *(_listed("Also slow", shown.run.slow[1:]) if shown.run.slow[1:] else []),
        tag("p", f"{verdict.summary}."),
        tag("p", tag("code", words.short(shown.setting("command"), 300)), class_="quiet"),
        *_findings(shown),
        *(part for heading, lines in verdict.lists.items() for part in _listed(heading, lines)),
        class_=_look(verdict.grade, verdict.judged),
    )


def _subject_card(subject: Subject) -> Markup:
    lists = (_listed(heading, lines) for heading, lines in subject.lists.items() if lines)
    return tag(
        "article",
        tag("h3", *map(_badge, (subject.grade, *subject.marks)), subject.title),
        *(tag("p", answer, class_="answer") for answer in subject.answers),
        *(part for parts in lists for part in parts),
        *subject.details,
        class_=_look(subject.grade),
    )


def _overview(verdicts: Sequence[tuple[Shown, Verdict]]) -> Markup:
    rows = [(tag("span", *_badges(s, v)), s.name, v.summary) for s, v in verdicts]
    return tag("figure", table(["verdict", "run", "cases"], rows))


def _cards(verdicts: Sequence[tuple[Shown, Verdict]]) -> list[Markup]:
    if len(verdicts) <= _MOST_CARDS:
        return [_card(*pair) for pair in verdicts]
    # The cards of a fleet's sound nodes would bury everything else.
    sound = [_card(s, v) for s, v in verdicts if v.grade in ("OK", _COMPLETE)]
    others = [_card(s, v) for s, v in verdicts if v.grade not in ("OK", _COMPLETE)]
    return others + [folded("The runs that are OK", *sound)] * bool(sound)


def _figure(item: Picture | str) -> Markup:
    if isinstance(item, str):
        return tag("p", item, class_="quiet")
    kind = "svg+xml" if item.file.endswith(".svg") else "png"
    # As an image, an SVG can neither run a script nor fetch anything.
    source = Markup(f"data:image/{kind};base64,{base64.b64encode(item.content).decode()}")
    image = tag("img", data_file=item.file, alt=item.title, src=source)
    return tag("figure", image, tag("figcaption", item.caption, " ", tag("code", item.file)))


def _cases(shown: Shown, most: int) -> Markup:
    cases = shown.run.cases
    troubled = cases["status"].isin(["wrong", "incomplete"]).to_numpy()
    chosen = cases.iloc[(~troubled).argsort(kind="stable")[:most]]
    told = [name for name in ("dtype", *shown.run.axes) if chosen[name].nunique(dropna=False) > 1]
    numeric = ["size", "samples", "median", "95% interval", "bus GB/s", "limit %"]
    rows = [
        (
            f"{case['benchmark']} {case['op']}",
            case["backend"],
            case["status"],
            words.size(case["size_bytes"]),
            case["samples"],
            words.time(case["median_us"]),
            " to ".join(filter(None, map(words.time, (case["ci_low_us"], case["ci_high_us"])))),
            words.number(case["busbw_GBs"]),
            words.number(case["limit_percent"]),
            "; ".join(filter(None, (describe(case, told), case["note"]))),
        )
        for _, case in chosen.iterrows()
    ]
    count = words.counted(len(cases), "case")
    summary = count if len(chosen) == len(cases) else f"{len(chosen):,} of {count}, failures first"
    columns = ["case", "back end", "status", *numeric, "axes and note"]
    return folded(shown.titled(summary), table(columns, rows, numeric))


def _settings(shown: Shown) -> dict[str, str]:
    settings = {}
    for name, column in shown.run.environment.items():
        # Of an import's files, only the first has the settings.
        values = column.iloc[:1].to_numpy() if shown.run.imported else column.unique()
        if not str(name).startswith("warning.") and any(values):
            texts = [words.short(value or "(unset)", 400) for value in values[:4]]
            more = f" … {len(values):,} values over the ranks" if len(values) > 4 else ""
            settings[str(name)] = " | ".join(texts) + more
    return settings


def _environment(runs: Sequence[Shown]) -> list[Markup]:
    settings = [_settings(shown) for shown in runs]
    parts = [
        folded(
            shown.titled(words.counted(len(own), "setting")),
            table(["name", "value"], sorted(own.items())),
        )
        for shown, own in zip(runs, settings, strict=True)
    ]
    if 1 < len(runs) <= _MOST_CARDS:
        every = pd.DataFrame(settings).fillna("(unset)").T.sort_index()
        differ = every[every.nunique(axis=1) > 1].drop(["run_id", "pid"], errors="ignore")
        rows = [(name, *(tag("p", value) for value in row)) for name, row in differ.iterrows()]
        columns = ["name", *(words.short(shown.name) for shown in runs)]
        title = f"{words.counted(len(rows), 'setting')} in which the runs differ"
        parts.insert(0, folded(title, table(columns, rows)))
    return parts


def _parts(
    inputs: Inputs, subject: Subject | None, sections: Sequence[Section]
) -> dict[str, list[Markup]]:
    runs = inputs.runs
    figures = [(section.title, list(map(_figure, section.items))) for section in sections]
    verdicts = [(shown, verdict_of(shown, _COMPLETE if subject else "OK")) for shown in runs]
    first = [tag("article", _badge("INCOMPLETE"), s, class_="doubtful") for s in inputs.left_out]
    first += [_overview(verdicts)] * (len(runs) > (0 if subject else 1))
    if subject:
        # The subject's figures follow its verdict, ahead of the details of each run.
        first.insert(0, _subject_card(subject))
        parts = [("Verdict", first), figures[0], ("Runs", _cards(verdicts)), *figures[1:]]
    else:
        first += [tag("p", _UNCOMPARED, class_="quiet")] * inputs.unmatched
        parts = [("Verdict", first + _cards(verdicts)), *figures]
    if subject or len(runs) > 1:
        # These pages begin with something else than a run's card.
        urgent = [shown for shown in runs if drain.hosts_judged(shown, "drain")]
        parts[0][1][:0] = [
            tag("article", tag("h3", shown.name), *drain.answer(shown), class_="bad")
            for shown in urgent
        ]
    parts.append(("Cases", [_cases(shown, max(50, _MOST_CASES // len(runs))) for shown in runs]))
    parts.append(("Environment", _environment(runs)))
    return {title: content for title, content in parts if content}


def render_page(inputs: Inputs, sections: Sequence[Section]) -> str:
    runs, subject = inputs.runs, subject_of(inputs.subject) if inputs.subject else None
    parts = _parts(inputs, subject, sections)
    anchors = {title: title.lower().replace(" ", "-") for title in parts}
    names = ", ".join(shown.name for shown in runs)
    names = names if len(runs) <= _MOST_CARDS else words.counted(len(runs), "run")
    title = f"moebench: {subject.title if subject else names}"
    absent = ", ".join(section.title for section in sections if not section.items)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="generator", content=GENERATOR),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        # Without an icon, a browser asks the server for one.
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", Markup((resources.files(__package__) / "page.css").read_text("utf-8"))),
    )
    body = tag(
        "body",
        tag("header", tag("h1", title)),
        tag("nav", tag("div", *(tag("a", name, href=f"#{anchors[name]}") for name in parts))),
        tag(
            "main",
            *(tag("section", tag("h2", name), *parts[name], id=anchors[name]) for name in parts),
            tag(
                "footer",
                f"Nothing to draw for: {absent}. " if absent else "",
                "A sample's time is its slowest rank's. GB is 10⁹ bytes.",
                class_="quiet",
            ),
        ),
    )
    return "<!DOCTYPE html>\n" + tag("html", head, body, lang="en")
