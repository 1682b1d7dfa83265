"""The command that holds a grader against people's labels."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stepcheck.cli.options import AsJson, RunName, StoreFile
from stepcheck.cli.output import Output
from stepcheck.model.errors import InputError, counted

if TYPE_CHECKING:
    from stepcheck.model.run import Run


def calibrate(
    run: RunName,
    sample: Annotated[int | None, Option(min=1, metavar="N", help="Draw so many trials for people to label.")] = None,
    sheet: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="A new CSV file for them.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed draws the same trials.")] = 0,
    labels: Annotated[Path | None, Option(metavar="FILE", help="A table or JSON. Default: the stored labels.")] = None,
    store: StoreFile = None,
    as_json: AsJson = False,
) -> None:
    """Measure the grader against people's labels, and correct the rates."""
    from stepcheck.workflows.lookup import find_run

    if not sample and not sheet:
        _compare(find_run(run, store), labels, Output(as_json, store))
    elif sample and sheet and not labels:
        _draw(find_run(run, store), run, sample, seed, sheet, Output(as_json, store))
    else:
        raise InputError('calibrate takes either "--sample N -o FILE.csv" or, once that is filled in, "--labels FILE"')


def _draw(run: "Run", name: str, size: int, seed: int, path: Path, output: Output) -> None:
    from stepcheck.formats.labels import FIELDS
    from stepcheck.reports.again import command
    from stepcheck.reports.terminal.layout import line
    from stepcheck.workflows.calibrate import write_sample

    rows, notes = write_sample(run, size, seed, path)
    for note in notes:
        print(line(note).plain, file=sys.stderr)
    if output.as_json:
        output.document({"run_id": run.run_id, "file": str(path), "sampled": rows, "of": len(run.trials), "seed": seed})
        return
    then = command(["calibrate", run.run_id if name == "latest" else name, "--labels", path], output.store)
    output.lines(
        [
            line(f"Wrote {rows:,} of {counted(len(run.trials), 'trial')} to {path}."),
            line(f"Fill in any of {', '.join(FIELDS.values())} with yes or no (是 or 否). Then:"),
            line(f"  {then}"),
        ]
    )


def _compare(run: "Run", path: Path | None, output: Output) -> None:
    from stepcheck.reports.terminal.calibration import calibration, left_out
    from stepcheck.workflows.calibrate import calibrate_with_file, calibrate_with_stored

    rates, strays = calibrate_with_file(run, path) if path else (calibrate_with_stored(run), [])
    if output.as_json:
        for note in left_out(strays):
            print(note.plain, file=sys.stderr)
        output.document({name: rate.model_dump() for name, rate in rates.items()})
    else:
        output.lines([*calibration(run, rates, output.store), *left_out(strays)])
