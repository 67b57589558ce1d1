"""Runs or resumes a paper's protocol in a folder, and writes its report."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from luxloop.host.data.load import DataSource
from luxloop.host.reproduce.cellular import protocol as cellular
from luxloop.host.reproduce.cellular.report import cellular_report
from luxloop.host.reproduce.depth import protocol as depth
from luxloop.host.reproduce.depth.report import depth_report
from luxloop.host.reproduce.photonic import protocol as photonic
from luxloop.host.reproduce.photonic.report import photonic_report
from luxloop.host.reproduce.report import Report, write_report
from luxloop.host.reproduce.study import Study
from luxloop.host.reproduce.verdicts import withhold_verdict
from luxloop.host.search.resumable import FolderKind, parse_record
from luxloop.host.search.run_folder import Record
from luxloop.host.workers import one_thread, open_workers
from luxloop.support.files import write_json
from luxloop.support.outputs import warn_on_write_error

_KIND = FolderKind("reproduction", "luxloop-reproduction", version=1)
_PAPERS = {
    "photonic": (photonic, photonic_report),
    "cellular": (cellular, cellular_report),
    "depth": (depth, depth_report),
}


@dataclass(frozen=True, eq=False)
class Reproduction:
    """A finished run: its results, the report made from them, and its files, the page first."""

    results: Record
    report: Report
    files: list[Path]


def reproduce(
    paper: str,
    folder: Path,
    *,
    quick: bool = False,
    data: DataSource | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Reproduction:
    """Run or resume the reproduction in ``folder``. A finished one is only reported again."""
    protocols, make_report = _PAPERS[paper]
    protocol: photonic.PhotonicProtocol | cellular.CellularProtocol | depth.DepthProtocol
    protocol = protocols.QUICK if quick else protocols.FULL
    with open_workers(workers, scheduler) as pool, one_thread():
        benchmarks = protocol.benchmarks(data)
        # Validate everything first, so that nothing fails half an hour in.
        for benchmark in benchmarks:
            protocol.check(benchmark)
        description = {
            "paper": paper,
            "quick": quick,
            "protocol": asdict(protocol),
            "data_sha256": [benchmark.fingerprint() for benchmark in benchmarks],
        }
        with _KIND.hold(folder, description) as header:
            file = folder / "results.json"
            if not file.exists():
                try:
                    tasks = {b.name: protocol.measure(Study(b, folder, pool)) for b in benchmarks}
                except KeyboardInterrupt as interruption:
                    interruption.add_note(f"The same command resumes from {folder}.")
                    raise
                write_json(file, {"tasks": tasks})
            tasks = parse_record(file.read_bytes(), file, "tasks")["tasks"]
            results = description | {
                "provenance": header["provenance"],
                "tasks": {b.name: b.describe() | tasks[b.name] for b in benchmarks},
            }
            report = make_report(results)
            if quick:
                report = replace(report, claims=list(map(withhold_verdict, report.claims)))
            files = []
            with warn_on_write_error():
                files = write_report(folder, report, results)
            return Reproduction(results, report, files)
