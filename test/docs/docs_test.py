"""Holds the manual to itself and to --help. Usage: docs_test.py PROGRAM..."""

from __future__ import annotations

import re
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = sys.argv[1:]
OPTION = r"(?<![\w-])--[a-z][a-z0-9-]*"


def text_of(page: Path) -> str:
    return page.read_text(encoding="utf-8")


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^```.*?^```", "", text_of(page))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def section(help_text: str, title: str) -> str:
    return help_text.split(f"\n{title}:\n")[1].split("\n\n")[0]


class Manual(unittest.TestCase):
    def test_links_resolve(self) -> None:
        for page in PAGES:
            for path, anchor in links(page):
                with self.subTest(page=page.name, link=f"{path.name}#{anchor}"):
                    self.assertTrue(path.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(path))

    def test_readme_lists_every_page(self) -> None:
        self.assertEqual(set(PAGES) - {path for path, _ in links(README)}, {README})

    def test_every_command_and_option_is_named(self) -> None:
        self.assertTrue(PROGRAMS, "name the programs")
        manual = "\n".join(map(text_of, PAGES))
        named = set(re.findall(OPTION, manual))
        for program in PROGRAMS:
            commands = re.findall(r"(?m)^  (\S+)", section(help_of(program), "Subcommands"))
            self.assertTrue(commands)
            self.assertEqual(
                [name for name in commands if not re.search(f"`{name}[` ]", manual)], []
            )
            for words in [[], *([name] for name in commands)]:
                with self.subTest(program=Path(program).name, command=words):
                    options = set(re.findall(OPTION, section(help_of(program, *words), "Options")))
                    self.assertIn("--help", options)
                    self.assertEqual(options - named, set())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
