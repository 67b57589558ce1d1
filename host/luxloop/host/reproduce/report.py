"""A report and its files: a self-contained HTML page, its plots, and its tables as CSV.

Only the page holds users' text, such as the data's path, and it escapes all of it.
"""

import codecs
import csv
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from luxloop.host.figures import save_figure
from luxloop.host.reproduce.tasks import DIGITS, NOISY_DIGITS, TITLES
from luxloop.host.reproduce.verdicts import RULES, Claim, IntervalEstimate
from luxloop.host.search.run_folder import Record
from luxloop.support.files import write_atomically

_DESCRIPTION = ("layers", "nodes", "board", "readout")


@dataclass(frozen=True)
class ReportTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Section:
    """A part of the page. ``plots`` are keyed by file stem."""

    title: str
    text: str
    plots: Mapping[str, Figure] = field(default_factory=dict)
    tables: Sequence[ReportTable] = ()


@dataclass(frozen=True, eq=False)
class Report:
    """A page's content. ``sheets`` holds the rows of the CSV files, keyed by file stem."""

    title: str
    paper: str
    method: Sequence[str]
    sections: Sequence[Section]
    claims: Sequence[Claim]
    sheets: Mapping[str, Sequence[Record]]

    @property
    def headline(self) -> ReportTable:
        """The first table, which the command prints."""
        return self.sections[0].tables[0]


def write_report(folder: Path, report: Report, results: Record) -> list[Path]:
    """Write the page, plots and CSV files, and return their paths with the page first."""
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
    """Return the mean error and its standard deviation over seeds, in per cent."""
    by_seed = 100 * np.mean(errors, axis=1)
    return float(by_seed.mean()), float(by_seed.std(ddof=1)) if len(by_seed) > 1 else 0.0


def format_error(errors: Sequence[Sequence[float]]) -> str:
    mean, spread = mean_and_spread(errors)
    return f"{mean:.2f} %" + f" ± {spread:.2f}" * (len(errors) > 1)


def error_rows(results: Record, papers: Mapping[str, Mapping[str, float]]) -> list[Record]:
    """Return a CSV row for each task and reservoir, by which the paper's errors are keyed too."""
    rows = []
    for task, measured in results["tasks"].items():
        for name, entry in measured["entries"].items():
            estimate = IntervalEstimate.of(entry["errors"])
            row = {
                "task": task,
                "reservoir": name,
                **{key: entry[key] for key in _DESCRIPTION if key in entry},
                "seeds": len(entry["errors"]),
                "error": estimate.value,
                "spread": mean_and_spread(entry["errors"])[1] / 100,
                "low": max(estimate.ends[0], 0.0),
                "high": min(estimate.ends[1], 1.0),
                "baseline_error": float(np.mean(entry["baseline"])),
                "paper_error": papers.get(task, {}).get(name),
                "clipped": entry["clipped"],
            }
            rows.append(row)
    return rows


def claim_rows(claims: Sequence[Claim]) -> list[Record]:
    """Return a CSV row for each finding."""
    return [
        {"claim": claim.text, "verdict": claim.verdict, "finding": finding.about}
        | {"finding_verdict": finding.verdict, "unit": finding.unit}
        | (asdict(finding.estimate) if finding.estimate else {})
        for claim in claims
        for finding in claim.findings
    ]


def _write_csv(path: Path, rows: Sequence[Record]) -> Path:
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with write_atomically(path) as file:
        writer = csv.DictWriter(codecs.getwriter("utf-8")(file), columns)
        writer.writeheader()
        writer.writerows(rows)
    return path
