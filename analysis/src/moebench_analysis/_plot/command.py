"""The command line of moebench-plot."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from .._record import InputError
from . import words
from .inputs import read_inputs
from .report import PAGE, prepare_folder, write_report

_EPILOG = """\
examples:
  moebench-plot moebench-4711 --out plots
  moebench-plot before after --out plots --format svg
  moebench-plot runs/* --out fleet
  moebench-plot plan moebench-4711 --out plots

Two runs are compared, with the first as the base. RUN may also be the folder of
'moebench compare --out', of 'moebench plan --out' or of jobscripts/moe_scaling.sbatch.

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
        inputs = read_inputs(arguments.runs)
        prepare_folder(out)
        problems = [s.titled(problem) for s in inputs.runs for problem in s.run.problems]
        for problem in inputs.left_out + problems:
            _say(f"warning: {problem}")
        figures = write_report(inputs, out, arguments.format)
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
