"""Holds the manual to itself and to --help. Usage: docs_test.py PROGRAM..."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {Path(program).name: program for program in sys.argv[1:]}
ALL_PROGRAMS = {"moebench", "moebench-metal"}
MOST_WORDS = 15_000
FENCED = r"(?ms)^```(\w*)\n(.*?)^```"
OPTION = r"(?<![\w-])--[a-z][a-z0-9-]*"


def text_of(page: Path) -> str:
    return page.read_text(encoding="utf-8")


def prose(page: Path) -> str:
    return re.sub(FENCED, "", text_of(page))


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


def snippets(page: Path) -> list[str]:
    """What stands between single backticks."""
    return re.findall(r"`([^`]+)`", prose(page))


def command_lines(page: Path) -> list[str]:
    """The lines of code blocks, without the output that a `console` block shows."""
    lines = re.findall(r"(?m)^    (.*)", prose(page))
    for language, block in re.findall(FENCED, text_of(page)):
        if language in ("", "sh", "console"):
            prompt = r"\$ " if language == "console" else ""
            lines += re.findall(f"(?m)^{prompt}(.*)", block.replace("\\\n", " "))
    return lines


def calls(line: str) -> Iterator[tuple[str, list[str]]]:
    """Each of our programs that the line starts, with its arguments. `ab` quotes whole commands."""
    try:
        words = shlex.split(line, comments=True)
    except ValueError:  # not a shell's line
        return
    for at, word in enumerate(words):
        name = Path(word).name.replace("-sim", "")
        if " " in word:
            yield from calls(word)
        elif name in ALL_PROGRAMS:
            rest = words[at + 1 :]
            ends = [end for end, other in enumerate(rest) if other in ("|", "&&", ";", ":")]
            yield name, rest[: min(ends, default=len(rest))]


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def section(help_text: str, title: str) -> str:
    return help_text.split(f"\n{title}:\n")[1].split("\n\n")[0]


def options_by_command(program: str) -> dict[str, set[str]]:
    """The program's own options are under the empty name."""
    commands = re.findall(r"(?m)^  (\S+)", section(help_of(program), "Subcommands"))
    return {
        name: set(re.findall(OPTION, section(help_of(program, *name.split()), "Options")))
        for name in ["", *commands]
    }


class Manual(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        if not PROGRAMS:
            raise ValueError("name the programs")
        cls.options = {name: options_by_command(path) for name, path in PROGRAMS.items()}

    def test_links_resolve(self) -> None:
        for page in PAGES:
            for path, anchor in links(page):
                with self.subTest(page=page.name, link=f"{path.name}#{anchor}"):
                    self.assertTrue(path.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(path))

    def test_readme_lists_every_page(self) -> None:
        self.assertEqual(set(PAGES) - {path for path, _ in links(README)}, {README})

    def test_every_command_is_named(self) -> None:
        shown = [snippet for page in PAGES for snippet in snippets(page) + command_lines(page)]
        for program, commands in self.options.items():
            self.assertGreater(len(commands), 1)
            named = {"", *shown}
            for line in shown:
                named |= {words[0] for name, words in calls(line) if name == program and words}
            self.assertEqual(set(commands) - named, set(), program)

    def test_commands_take_the_options_shown_with_them(self) -> None:
        checked = 0
        for page in PAGES:
            for line in snippets(page) + command_lines(page):
                for program, words in calls(line):
                    if program not in self.options:
                        continue
                    commands = self.options[program]
                    if words and words[0] in commands:
                        known = commands[words[0]]
                    else:  # moebench-metal's default command is `run`
                        known = commands[""] | commands.get("run", set())
                    shown = {word.split("=")[0] for word in words if re.match(OPTION, word)}
                    checked += len(shown)
                    with self.subTest(page=page.name, line=line):
                        self.assertEqual(shown - known, set())
        self.assertGreater(checked, 0)

    def test_options_named_alone_exist(self) -> None:
        """So name another tool's option with that tool, as in `srun --mpi=pmix`."""
        if set(PROGRAMS) != ALL_PROGRAMS:
            self.skipTest("needs both programs")
        known = set().union(*(each for one in self.options.values() for each in one.values()))
        for page in PAGES:
            alone = " ".join(snippet for snippet in snippets(page) if snippet.startswith("--"))
            with self.subTest(page=page.name):
                self.assertEqual(set(re.findall(OPTION, alone)) - known, set())

    def test_manual_stays_short(self) -> None:
        words = sum(len(text_of(page).split()) for page in PAGES if page != README)
        self.assertLess(words, MOST_WORDS)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
