"""The `lsirm` command. Heavy imports wait until a command runs, so that help is instant."""

import argparse
import atexit
import gc
import io
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import lsirm_pymc as lp
from lsirm_pymc.cli.items import read_table_of, run_example, run_fit, run_report, run_survey
from lsirm_pymc.cli.networks import NETWORK_OPTIONS, add_network_options, run_network
from lsirm_pymc.cli.options import FITTING, READING, add_fitting, add_reading, several


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("lsirm", description="Latent space item response models.")
    parser.add_argument("--version", action="version", version=lp.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], object], about: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about.capitalize() + ".")
        added.set_defaults(run=run)
        # So that `--missing -9,99` is a value; argparse would take it for a flag.
        added._negative_number_matcher = re.compile(r"-\d")
        return added

    for name, run, about in (
        ("fit", run_fit, "analyse a file of responses, and write tables, a map and a report"),
        ("read", read_table_of, "tell how a file is read, without fitting"),
    ):
        reading = command(name, run, about)
        reading.add_argument("file", type=Path, help="CSV, TSV, xlsx, SPSS, Stata or Parquet")
        if name == "fit":
            add_fitting(reading)
            reading.add_argument(
                "--scheduler",
                metavar="ADDRESS",
                help="of a Dask cluster for a large table; its workers then read Parquet in parts",
            )
            reading.add_argument(
                "--groups",
                metavar="COLUMN",
                help="groups of persons, each with a mean, SD and place",
            )
            reading.add_argument(
                "--differ",
                type=several,
                help="in what items may differ between those: easiness,slope,position",
            )
        add_reading(reading)
    add_fitting(
        command(
            "example", run_example, "analyse a simulated test with three known clusters of items"
        )
    )
    many = command(
        "survey", run_survey, "analyse every table in a folder, and write a row for each"
    )
    many.add_argument("folder", type=Path)
    many.add_argument("--groups", metavar="COLUMN", help="the column that groups a table's items")
    many.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on")
    add_fitting(many)
    add_reading(many)
    add_network_options(
        command("network", run_network, "fit a network model, and write its results")
    )
    again = command("report", run_report, "write the report of a saved fit again")
    again.add_argument("file", type=Path, help="a fit.nc")
    again.add_argument(
        "--out", type=Path, metavar="HTML", help="default: report.html beside the fit"
    )
    return parser


def _give_caches_a_home() -> None:
    """Let the compilers and Matplotlib keep their caches elsewhere if the home is read-only."""
    try:
        tempfile.TemporaryFile(dir=Path.home()).close()
    except OSError, RuntimeError:
        if "base_compiledir" in os.environ.get("PYTENSOR_FLAGS", ""):
            return
        os.environ["HOME"] = home = tempfile.mkdtemp(prefix="lsirm-")
        atexit.register(shutil.rmtree, home, ignore_errors=True)
        print(
            "lsirm: the home folder is read-only, so every run compiles anew. To keep the compiled "
            "code, set HOME to a folder that can be written.",
            file=sys.stderr,
        )


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    print(f"lsirm: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for names that the console lacks
    arguments = _parser().parse_args(argv)
    gc.set_threshold(100_000)  # or collecting takes a fifth of the time of imports and graphs
    try:
        if arguments.run is not read_table_of:
            _give_caches_a_home()
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments.run(arguments)
    except MemoryError:
        print(
            "lsirm: out of memory. Allow more, or pass fewer --draws or persons.", file=sys.stderr
        )
        return 2
    except (ValueError, OSError, ImportError) as error:
        print(f"lsirm: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        if option := re.search(
            rf"\b({'|'.join(READING + FITTING + NETWORK_OPTIONS)})=", str(error)
        ):
            print(
                f"On the command line, {option[0]} is --{option[1].replace('_', '-')}; see --help.",
                file=sys.stderr,
            )
        return 2
    except KeyboardInterrupt:
        print(
            "\nlsirm: interrupted. Earlier results are untouched, and the same command goes on "
            "from the fits that are done.",
            file=sys.stderr,
        )
        return 130
    return 0
