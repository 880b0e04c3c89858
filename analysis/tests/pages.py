"""Runs moebench-plot, and reads what it wrote."""

import html
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from moebench_analysis._plot.command import main


def plot(out: Path, *runs: Path, kind: str = "svg") -> str:
    assert main([*map(str, runs), "--out", str(out), "--format", kind]) == 0
    return (out / "report.html").read_text("utf-8")


def text_of(svg: Path) -> str:
    texts = ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")
    return "\n".join("".join(text.itertext()) for text in texts)


def elements(page: str) -> list[tuple[str, dict]]:
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def badges(page: str) -> list[str]:
    return [html.unescape(text) for text in re.findall(r'<span class="grade \w+">(.*?)<', page)]


def refusal(capsys: pytest.CaptureFixture, out: Path, *inputs: Path) -> str:
    assert main([*map(str, inputs), "--out", str(out)]) == 2
    assert not out.exists()
    return capsys.readouterr().err
