"""A report, and its files: one page that stands alone, its plots, and its tables as CSV.

Only the page holds users' text, such as the data's path, and it escapes all of it.
"""

import csv
import io
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from luxloop.host.figures import save_figure
from luxloop.host.reproduce.tasks import DIGITS, NOISY_DIGITS, TITLES
from luxloop.host.reproduce.verdicts import RULES, Claim, Estimate
from luxloop.host.search.run_folder import Record
from luxloop.support.files import write_atomically


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Section:
    """``plots`` are by the stems of their files."""

    title: str
    text: str
    plots: Mapping[str, Figure] = field(default_factory=dict)
    tables: Sequence[Table] = ()


@dataclass(frozen=True, eq=False)
class Report:
    """``headline`` is the table for a terminal; ``sheets`` are rows by the stems of CSV files."""

    title: str
    paper: str
    method: Sequence[str]
    headline: Table
    sections: Sequence[Section]
    claims: Sequence[Claim]
    sheets: Mapping[str, Sequence[Record]]


def write_report(folder: Path, report: Report, results: Record) -> list[Path]:
    """Returns the files, with the page first."""
    plots = {
        stem: save_figure(folder / f"{stem}.png", figure)
        for section in report.sections
        for stem, figure in section.plots.items()
    }
    sheets = {**report.sheets, "claims": claim_rows(report.claims)}
    tables = [_write_csv(folder / f"{stem}.csv", rows) for stem, rows in sheets.items()]
    templates = Environment(
        loader=PackageLoader("luxloop.host.reproduce", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("report.html").render(
        report=report,
        results=results,
        words=results["tasks"].get(DIGITS) or results["tasks"][NOISY_DIGITS],
        titles=TITLES,
        rules=RULES,
        images={stem: b64encode(path.read_bytes()).decode() for stem, path in plots.items()},
    )
    with write_atomically(folder / "report.html") as file:
        file.write(page.encode(errors="backslashreplace"))
    return [folder / "report.html", *plots.values(), *tables]


def mean_and_spread(errors: Sequence[Sequence[float]]) -> tuple[float, float]:
    """In per cent: the mean error, and its standard deviation over seeds."""
    by_seed = 100 * np.mean(errors, axis=1)
    return float(by_seed.mean()), float(by_seed.std(ddof=1)) if len(by_seed) > 1 else 0.0


def in_words(errors: Sequence[Sequence[float]]) -> str:
    mean, spread = mean_and_spread(errors)
    return f"{mean:.2f} %" + f" ± {spread:.2f}" * (len(errors) > 1)


def error_rows(results: Record, papers: Callable[[str, str], float | None]) -> list[Record]:
    """A row for each thing that was tested, with errors as fractions."""
    rows = []
    for task, measured in results["tasks"].items():
        for name, entry in measured["entries"].items():
            estimate = Estimate.of(entry["errors"])
            rows.append(
                {"task": task, "reservoir": name}
                | {key: entry[key] for key in ("layers", "nodes") if key in entry}
                | {
                    "board": entry["board"],
                    "readout": entry["readout"],
                    "seeds": len(entry["errors"]),
                    "error": estimate.value,
                    "spread": mean_and_spread(entry["errors"])[1] / 100,
                    "low": max(estimate.ends[0], 0.0),
                    "high": min(estimate.ends[1], 1.0),
                    "baseline_error": float(np.mean(entry["baseline"])),
                    "paper_error": papers(task, name),
                    "clipped": entry["clipped"],
                }
            )
    return rows


def claim_rows(claims: Sequence[Claim]) -> list[Record]:
    """A row for each finding."""
    return [
        {"claim": claim.text, "verdict": claim.verdict, "finding": finding.about}
        | {"finding_verdict": finding.verdict, "unit": finding.unit}
        | (asdict(finding.estimate) if finding.estimate else {})
        for claim in claims
        for finding in claim.findings
    ]


def _write_csv(path: Path, rows: Sequence[Record]) -> Path:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    with write_atomically(path) as file:
        file.write(text.getvalue().encode())
    return path
