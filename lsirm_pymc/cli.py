"""The `lsirm` command. Heavy imports wait until a command runs, so that help is instant."""

import argparse
import ast
import atexit
import io
import json
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import lsirm_pymc as lp

if TYPE_CHECKING:
    from lsirm_pymc.data.responses import Responses

_READING = (
    "person",
    "items",
    "long",
    "exclude",
    "missing",
    "levels",
    "reverse",
    "key",
    "recode",
    "encoding",
    "sheet",
    "header",
    "person_info",
    "item_info",
    "wave",
    "wave_order",
    "covariates",
    "time",
    "time_limit",
    "omitted",
)
_FITTING = (
    "model",
    "family",
    "ndim",
    "gamma",
    "priors",
    "traits",
    "testlets",
    "formula",
    "trait_shape",
    "groups",
    "position_formula",
    "differ",
    "repeats",
    "omissions",
    "maps",
    "method",
    "backend",
    "draws",
    "tune",
    "chains",
    "cores",
    "max_time",
    "random_seed",
)


def _values(text: str) -> object:
    """Read a comma-separated list, old=new pairs, or a list or dict as JSON or Python has it."""
    if text.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(text)
        try:
            return ast.literal_eval(text.strip())  # as a message writes it
        except (ValueError, SyntaxError) as error:
            raise argparse.ArgumentTypeError(f"{text!r} is neither JSON nor Python") from error
    parts = [part.strip() for part in text.split(",")]
    return (
        dict(part.split("=", 1) for part in parts)
        if all("=" in part[1:] for part in parts)
        else parts
    )


def _one_or_many(text: str) -> object:
    values = _values(text)
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _key(text: str) -> object:
    """Read a list or pairs; anything else is a string of options, a row's id or a file."""
    listed = re.search(r"[,=]|^\s*[\[{]", text) and not os.path.isfile(text)
    return _values(text) if listed else text


def _truth(text: str) -> bool:
    if text.casefold() not in ("true", "yes", "false", "no"):
        raise argparse.ArgumentTypeError(f"{text!r} must be yes or no")
    return text.casefold() in ("true", "yes")


def _ndim(text: str) -> str | int:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be auto or a whole number")
    return text if text == "auto" else int(text)


def _gamma(text: str) -> str | float:
    return text if text in ("spike_slab", "lognormal") else float(text)


def _add_fitting(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="folder for the results"
    )
    add = parser.add_argument_group("model and sampling").add_argument
    add("--model", help="lsirm2pl (default), lsirm1pl, irt1pl to irt4pl, lsirm_rt or irt_rt")
    add(
        "--family",
        type=_one_or_many,
        help="binary, graded, partial_credit, continuous or count; or q1=graded,...",
    )
    add("--ndim", type=_ndim, help="axes of the map: auto (default; 2 to 6) or a number")
    add("--gamma", type=_gamma, help="spike_slab (default), lognormal or a number")
    add(
        "--priors",
        choices=("lsirm12pl", "jeon2021"),
        help="a preset in place of the default priors",
    )
    add("--traits", type=_one_or_many, help="a column that describes items, or q1=A,q2=A,q3=B,...")
    add("--testlets", type=_one_or_many, help="groups of items to allow for, given as for --traits")
    add("--formula", help="effects of columns on persons and items: 'age + (1 | school)'")
    add("--position-formula", help="columns that also move a person on the map: 'age + sex'")
    add("--repeats", type=_truth, metavar="yes|no", help="with waves: lasting effects on items")
    add(
        "--omissions",
        choices=("ignore", "wrong", "model"),
        help="with --omitted: skips as gaps (default), as wrong, or with a trait of their own",
    )
    add("--maps", choices=("auto", "shared", "separate"), help="with --time: one map or two")
    add("--trait-shape", choices=("normal", "estimated"), help="estimated allows a skewed trait")
    add(
        "--method",
        choices=("auto", "nuts", "approximate"),
        help="auto (default) takes approximate for a large table",
    )
    add("--backend", choices=("numba", "jax"), help="jax is for a GPU")
    add("--draws", type=int, help="for each chain (default: until converged)")
    add("--tune", type=int, help="warm-up iterations (default: 300)")
    add("--chains", type=int, help="default: 4")
    add("--cores", type=int, help="default: all")
    add("--max-time", type=float, metavar="SECONDS", help="stop sampling after this long")
    add(
        "--seed",
        "--random-seed",
        dest="random_seed",
        type=int,
        metavar="N",
        help="to repeat a run exactly",
    )
    add("--quiet", action="store_true", help="show no progress bar")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    about = "Lists are separated by commas. JSON sets an option by item: '{\"q1\": [9]}'."
    add = parser.add_argument_group("reading", about).add_argument
    add("--person", metavar="COLUMN", help="the id column")
    add("--items", type=_one_or_many, help="item columns: q1,q2,q3 or a pattern such as 'q*'")
    add("--long", type=_values, metavar="ITEM,RESPONSE", help="the two columns of a long table")
    add("--wave", metavar="COLUMN", help="the occasion, if persons answered on several")
    add("--wave-order", type=_values, help="the waves, earliest first: autumn,spring")
    add("--covariates", type=_values, metavar="COLUMNS", help="columns that are no items")
    add("--exclude", type=_values, metavar="IDS", help="rows that are no persons; '[]' for none")
    add("--missing", type=_values, help="values that mean no answer: 99,-9")
    add("--omitted", type=_values, help="values that mean a skipped item: 9, or '' for a blank")
    add("--time", type=_one_or_many, help="response times: a column, a pattern or a second file")
    add("--time-limit", type=_one_or_many, help="when an item closes: 30, or q1=30,q2=60,...")
    add("--levels", type=_values, help="answers from lowest to highest: no,perhaps,yes")
    add("--reverse", type=_values, help="reverse-keyed items: q3,q7")
    add("--key", type=_key, help="right options: BDCA, q1=B,q2=D, a file, or the id of a row")
    add("--recode", type=_values, help="old=new pairs: 10=1,20=2,79=0")
    add("--person-info", type=Path, metavar="CSV", help="more columns on persons, matched by id")
    add("--item-info", type=Path, metavar="CSV", help="more columns on items, matched by name")
    add("--encoding", help="of a text file (default: UTF-8)")
    add("--sheet", help="of a workbook")
    add("--header", type=_truth, metavar="yes|no", help="whether the first row holds names")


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
        ("fit", _fit, "analyse a file of responses, and write tables, a map and a report"),
        ("read", _read, "tell how a file is read, without fitting"),
    ):
        reading = command(name, run, about)
        reading.add_argument("file", type=Path, help="CSV, TSV, xlsx, SPSS, Stata or Parquet")
        if name == "fit":
            _add_fitting(reading)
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
                type=_values,
                help="in what items may differ between those: easiness,slope,position",
            )
        _add_reading(reading)
    _add_fitting(
        command("example", _example, "analyse a simulated test with three known clusters of items")
    )
    many = command("survey", _survey, "analyse every table in a folder, and write a row for each")
    many.add_argument("folder", type=Path)
    many.add_argument("--groups", metavar="COLUMN", help="the column that groups a table's items")
    many.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on")
    _add_fitting(many)
    _add_reading(many)
    again = command("report", _report, "write the report of a saved fit again")
    again.add_argument("file", type=Path, help="a fit.nc")
    again.add_argument(
        "--out", type=Path, metavar="HTML", help="default: report.html beside the fit"
    )
    return parser


def _given(arguments: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def _read(arguments: argparse.Namespace, in_parts: bool = False) -> "Responses":
    options = _given(arguments, _READING)
    if groups := getattr(arguments, "groups", None):
        options["covariates"] = [*options.get("covariates", ()), groups]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lp.DataWarning)  # the printed summary holds every one
        data = lp.read_responses(arguments.file, in_parts=in_parts, **options)
    print(data, end="\n\n", flush=True)
    return data


def _analyse(data: "Responses", arguments: argparse.Namespace, inputs: list[Path]) -> None:
    from lsirm_pymc.stats.compare.findings import findings
    from lsirm_pymc.stats.exam.review import Review
    from lsirm_pymc.workflows.analyse import method_for, without_map
    from lsirm_pymc.workflows.folder import files_of, write_results
    from lsirm_pymc.workflows.replacing import UNFINISHED, prepare

    out = arguments.out
    options = _given(arguments, (*_FITTING, "scheduler"))
    print("Method: {}, {}.".format(*method_for(data, arguments.method)), end="\n\n", flush=True)
    prepare(out, files_of(data, options), inputs)
    unfinished = out / UNFINISHED
    if any(unfinished.glob("*-*.nc")):
        print(f"Going on from the fits in {unfinished}, if data and options are the same.\n")
    try:
        fits = lp.analyse(data, progressbar=not arguments.quiet, checkpoints=unfinished, **options)
    finally:
        with suppress(OSError):
            unfinished.rmdir()  # if it is empty
    idata = next(iter(fits.values()))
    warnings.simplefilter("ignore", lp.ConvergenceWarning)  # the diagnosis is printed
    review = Review(idata)
    # First, so that a closed pipe cannot lose them.
    written = write_results(review, without_map(fits), out, inputs)
    blocks = findings(idata), review.overview, review, lp.diagnose(idata)
    print(*filter(None, map(str, blocks)), sep="\n\n", end="\n\n")
    print(f"Written to {out}: {', '.join(written)}")


def _fit(arguments: argparse.Namespace) -> None:
    from lsirm_pymc.data.files import is_parquet

    given = _given(arguments, ("file", "person_info", "item_info", "key", "time")).values()
    paths = [Path(x).expanduser() for x in given if isinstance(x, str | Path)]
    in_parts = arguments.scheduler is not None and is_parquet(arguments.file)
    _analyse(
        _read(arguments, in_parts), arguments, [path for path in paths if os.path.isfile(path)]
    )


def _example(arguments: argparse.Namespace) -> None:
    data = cast("Responses", lp.example().data)
    print(data, "  The true clusters are A1-A6, B1-B6 and C1-C6.\n", sep="\n", flush=True)
    _analyse(data, arguments, [])


def _survey(arguments: argparse.Namespace) -> None:
    options = _given(arguments, (*_READING, *_FITTING, "scheduler"))
    rows = lp.survey(arguments.folder, arguments.out, progressbar=not arguments.quiet, **options)
    failed = rows["problem"].dropna()
    shown = rows.drop(failed.index)[
        ["persons", "items", "gamma", "verdict", "loo_gain", "converged"]
    ]
    print(shown.round(2).to_string() if len(shown) else "No table could be analysed.", end="\n\n")
    for name, problem in failed.items():
        print(f"{name}: {problem}")
    print(f"Written to {arguments.out}")


def _report(arguments: argparse.Namespace) -> None:
    import xarray as xr

    from lsirm_pymc.results.layout import check_format
    from lsirm_pymc.workflows.replacing import record

    path = arguments.out or arguments.file.with_name("report.html")
    path = path / "report.html" if path.is_dir() else path
    is_page = path.suffix.lower() in (".html", ".htm")
    if path.exists() and not (is_page and (path == arguments.out or _is_report(path))):
        raise lp.DataError(f"The report would overwrite {path}. Name an HTML file with --out.")
    try:
        idata = xr.load_datatree(arguments.file, engine="h5netcdf")
        check_format(idata)
    except (OSError, TypeError) as error:
        raise lp.DataError(
            f"{arguments.file} is not a saved fit. Give the fit.nc that lsirm fit wrote."
        ) from error
    record(lp.report(idata, path))
    print(f"Written: {path}")


def _is_report(path: Path) -> bool:
    from lsirm_pymc.workflows.replacing import was_edited

    return b"lsirm_pymc" in path.read_bytes() and not was_edited(path)


def _give_caches_a_home() -> None:
    """Let the compilers and Matplotlib keep their caches elsewhere if the home is read-only."""
    try:
        tempfile.TemporaryFile(dir=Path.home()).close()
    except (OSError, RuntimeError):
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
    try:
        if arguments.run is not _read:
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
        if option := re.search(rf"\b({'|'.join(_READING + _FITTING)})=", str(error)):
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
