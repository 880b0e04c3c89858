"""The command line of moebench-plot."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .._record import InputError
from .._run import load
from . import words
from .report import PAGE, prepare_folder, write_report
from .shown import name_runs

_EPILOG = """\
examples:
  moebench-plot moebench-4711 --out plots
  moebench-plot before after --out plots --format svg
  moebench-plot runs/* --out fleet

exit status: 0 once the report is written, whatever its verdict; 2 for bad usage or input;
3 if it could not be finished."""


def _folder(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("it is empty; name a folder")
    return Path(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="moebench-plot",
        description="Writes figures and one self-contained report.html from runs of moebench.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("runs", nargs="+", type=_folder, metavar="RUN", help="a run's folder; several are overlaid")
    add("--out", required=True, type=_folder, metavar="DIR", help="where to write")
    add("--format", choices=("png", "svg"), type=str.lower, default="png", help="default: png")
    add("--version", action="version", version=f"%(prog)s {metadata.version('moebench-analysis')}")
    return parser


def _say(message: object) -> None:
    print(f"moebench-plot: {words.printable(message)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_intermixed_args(argv)
    out: Path = arguments.out
    try:
        # A run that is named twice is drawn once.
        paths = {path.resolve(): path for path in arguments.runs}
        runs = name_runs([load(path) for path in paths.values()])
        prepare_folder(out)
        for shown in runs:
            for problem in shown.run.problems:
                _say(f"warning: {shown.titled(problem)}")
        figures = write_report(runs, out, arguments.format)
    except InputError as error:
        _say(error)
        return 2
    except OSError as error:
        _say(f"cannot write to {out}: {error.strerror}; free space or choose another --out")
        return 3
    except KeyboardInterrupt:
        _say("interrupted")
        return 3
    print(words.printable(f"Wrote {out / PAGE} and {words.counted(figures, 'figure')}."))
    return 0
