"""The command line. Each command imports what it needs only when it runs."""

import argparse
import gc
import io
import os
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prevlib import __version__
from prevlib.errors import InputError, PrevlibError, unknown

# Flags that set the YAML key of the same name.
_DESIGN_FLAGS = {
    "age": ("COL", "ages, in years or bands"),
    "sex": ("COL", "sexes"),
    "weight": ("COL", "sampling weights"),
    "strata": ("COL", "strata"),
    "psu": ("COL", "primary sampling units"),
    "fpc": ("COL", "PSUs in each stratum's population, or the sampling fraction"),
    "lone_psu": ("RULE", "for a stratum with one PSU: centre, certainty or average"),
    "sheet": ("NAME", "a workbook's sheet"),
    "decimal": ("MARK", "the decimal mark, if numbers such as 1.234 read both ways"),
    "encoding": ("NAME", "the text encoding, if it is detected wrongly"),
}
_ANALYSIS_FLAGS = {
    "standard": (
        "NAME|FILE|none",
        "us2000_census (default), us2000_standard, who_world, europe2013",
    ),
    "ages": ("RANGE", "such as 20-74 (default 18+)"),
    "interval": ("NAME", "korn_graubard (default), logit, wilson or wald"),
    "variance": ("NAME", "taylor (default) or jackknife"),
    "level": ("P", "of every interval (default 0.95)"),
    "draws": ("N", "posterior draws (default 4000)"),
    "seed": ("N", "(default 1)"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "prevlib", description="Prevalence from small weighted samples."
    )
    parser.add_argument("--version", action="version", version=f"prevlib {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Any, about: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        added.set_defaults(run=run, flags=added._option_string_actions)
        return added

    estimate = command(
        "estimate", _estimate, "make a table of standardised rates from a survey file"
    )
    add = estimate.add_argument
    add(
        "file",
        metavar="FILE",
        help="CSV, TSV, Excel, Parquet, Stata, SPSS or SAS data, or a YAML description",
    )
    many: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add("--outcome", **many, metavar="COL", help="a yes/no column")
    add("--by", **many, metavar="COL", help="the columns that define the groups")
    add(
        "--method", **many, metavar="NAME", help="direct, meng, pooled (default: direct and pooled)"
    )
    add(
        "--out", **many, default=[], metavar="TABLE", help="write .csv (tidy), .xlsx, .docx or .tex"
    )
    for name, (metavar, about) in (_DESIGN_FLAGS | _ANALYSIS_FLAGS).items():
        add(f"--{name.replace('_', '-')}", metavar=metavar, help=about)
    add("--age-bands", **many, metavar="AGE", help="each band's first age, or its label")
    for name in ("cases", "noncases", "male", "female"):
        add(f"--{name}", **many, metavar="CODE", help=f"the codes for {name}")
    add("--at-least", metavar="X", help="a case has a score of X or more")
    add(
        "--missing",
        **many,
        default=[],
        metavar="[COL=]CODES",
        help="codes for no answer: 7,9 for the outcomes, or age=999",
    )
    add(
        "--population",
        **many,
        default=[],
        metavar="COL=CODES",
        help="estimate only for these people, such as region=South,West",
    )
    add(
        "--compare",
        nargs="?",
        const="",
        metavar="GROUP",
        help="print differences and ratios: all pairs, or against GROUP",
    )

    add = command("report", _report, "build the report as a web site").add_argument
    add(
        "params",
        nargs="?",
        metavar="PARAMS.yml",
        help="your survey's description (default: the example)",
    )
    add(
        "-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="change one key"
    )
    add(
        "--out",
        default="_build",
        metavar="DIR",
        help="the front page is DIR/html/index.html (default _build)",
    )
    add(
        "--pdf",
        action="store_true",
        help="also print DIR/report.pdf; needs Chromium, Chrome or Edge",
    )
    add("--book", metavar="DIR", help="use your own copy of the chapters")

    add = command("init", _init, "write a starter YAML description of a data file").add_argument
    add("file", metavar="FILE")
    add("--out", default="my-survey.yml", metavar="FILE.yml", help="(default my-survey.yml)")

    command("chapters", _chapters, "copy the chapters into a folder, for editing").add_argument(
        "folder", metavar="DIR"
    )
    return parser


def _pairs(entries: Sequence[str]) -> dict[str, list[str]]:
    """Gather ``COL=A,B`` entries. Codes with no column go under the empty name."""
    found: dict[str, list[str]] = {}
    for entry in entries:
        name, _, codes = entry.partition("=") if "=" in entry else ("", "", entry)
        found.setdefault(name, []).extend(codes.split(","))
    return found


def _estimate(args: argparse.Namespace) -> None:
    from prevlib.data.spec import as_mapping
    from prevlib.output import exports, tables
    from prevlib.study import load, read_options

    described = Path(args.file).suffix.lower() in (".yml", ".yaml")
    options = read_options(args.file) if described else {"data": args.file}
    if not described and not (args.outcome and args.age):
        raise InputError("Name the columns with --outcome and --age, or give a YAML description.")
    missing, population = _pairs(args.missing), _pairs(args.population)
    if "" in population:
        raise InputError("--population takes COL=CODES, such as region=South,West.")
    rule = {
        "cases": args.cases,
        "noncases": args.noncases,
        "at_least": args.at_least,
        "missing": missing.pop("", None),
    }
    if (rule := {name: value for name, value in rule.items() if value}) or args.outcome:
        known = as_mapping(options.get("outcomes", {}))
        options["outcomes"] = {name: known.get(name, {}) | rule for name in args.outcome or known}
        options |= {"outcome": None, "simulated": None}
    for name, more in (("missing", missing), ("population", population)):
        options |= {name: options.get(name, {}) | more} if more else {}
    if args.male or args.female:
        options["sex_codes"] = {"male": args.male or [], "female": args.female or []}
    flags = {
        name: getattr(args, name) for name in (*_DESIGN_FLAGS, *_ANALYSIS_FLAGS, "by", "age_bands")
    }
    study = load(options, **flags, methods=args.method)

    exports.check_targets(args.out, [args.file, *study.files])
    result = study.estimate(progress=True)
    texts = [repr(result), textwrap.fill(result.methods_text, 100, break_on_hyphens=False)]
    if args.compare is not None:
        pairs = result.compare(args.compare or None)
        texts.insert(1, tables.as_text(tables.present_comparisons(result, pairs)).rstrip())
    result.save(*args.out)
    print(*texts, *(f"Wrote {path}" for path in args.out), sep="\n\n")


def _report(args: argparse.Namespace) -> None:
    from prevlib.report.build import build
    from prevlib.study import parse_yaml, read_options

    changes = {
        name: parse_yaml(value) if value.startswith(("[", "{")) else value for name, value in args.p
    }
    options = read_options(args.params) if args.params else {}
    build(options, changes, Path(args.out), args.book and Path(args.book), args.pdf)


def _init(args: argparse.Namespace) -> None:
    from prevlib.starter import write_starter

    write_starter(Path(args.file), Path(args.out))
    print(f"Wrote {args.out}. Check its guesses, then run: prevlib estimate {args.out}")


def _chapters(args: argparse.Namespace) -> None:
    from prevlib.report.book import copy_book

    copy_book(Path(args.folder))
    print(f"Copied the chapters. Edit them, then run: prevlib report --book {args.folder}")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    args, extra = _parser().parse_known_args(argv)
    try:
        if extra:
            raise unknown("option", extra[0], args.flags)
        args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (PrevlibError, OSError) as error:
        print(f"prevlib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def script() -> None:
    """Run as a program. Collecting garbage during imports and at exit would slow a small table."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)
