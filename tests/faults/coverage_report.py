"""Clears gcov's counts, or reports them and holds them to their floors. See docs/faults.md."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness.user import ORDINARY_USER

FOLDERS = ("common", "store", "broker", "injector", "clients")
LINE_FLOOR = 85
# The files of each part, and the percentage of its branches that the unit tests alone must take.
PARTS = {
    "policy": (r"common/policy/", 90),
    "sealing": (r"store/(keyring|sealed|rows)\.c", 90),
    "scrubbing": (r"injector/scrub/", 85),
}


def clear(objects: Path) -> None:
    """Makes each file of counts beforehand, so that the sandbox's test user can write it too."""
    for notes in objects.rglob("*.gcno"):
        counts = notes.with_suffix(".gcda")
        counts.write_bytes(b"")
        if os.geteuid() == 0:
            os.chown(counts, ORDINARY_USER, ORDINARY_USER)


def measure(objects: Path, pages: Path, folders: list[str]) -> list[Any]:
    """Writes the HTML report, and returns a summary of each file."""
    for counts in objects.rglob("*.gcda"):
        if not counts.stat().st_size:
            counts.unlink()
    pages.mkdir(exist_ok=True)
    summary = pages / "summary.json"
    command = ["gcovr", "--root", ".", "--html-title", "Locum", "--html-details"]
    command += [str(pages / "index.html"), "--json-summary", str(summary)]
    command += [f"--filter={folder}/" for folder in folders]
    subprocess.run([*command, *(objects / folder for folder in folders)], check=True)
    return list(json.loads(summary.read_text())["files"])


def show(label: str, files: list[Any], pattern: str, kind: str, floor: int = 0) -> bool:
    """Prints one row, and returns whether it is at its floor. kind: "line" or "branch"."""
    chosen = [file for file in files if re.match(pattern, file["filename"])]
    covered, total = (sum(file[f"{kind}_{key}"] for file in chosen) for key in ("covered", "total"))
    share = 100 * covered / total if total else 0
    verdict = "" if share >= floor else f"  UNDER THE FLOOR OF {floor}%"
    print(f"  {label:20} {share:5.1f}% {covered:6} of {total:6}{verdict}")
    return share >= floor


def report(build: Path, short: bool) -> bool:
    folders = ["common/policy", "store", "injector/scrub"] if short else list(FOLDERS)
    files = measure(build / "obj", build / "report", folders)
    passed = True
    if not short:
        print("Lines")
        for folder in sorted({os.path.dirname(file["filename"]) for file in files}):
            show(folder, files, f"{folder}/[^/]*$", "line")
        passed = show("all", files, "", "line", LINE_FLOOR)
    print("Branches, by the unit tests alone" if short else "Branches")
    for part, (pattern, floor) in PARTS.items():
        passed &= show(part, files, pattern, "branch", floor)
    print(f"The report is {build / 'report/index.html'}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("clear", "report"))
    parser.add_argument("build", type=Path, help="the folder of the coverage build")
    parser.add_argument("--short", action="store_true", help="judge the branches alone")
    arguments = parser.parse_args()
    if arguments.action == "clear":
        clear(arguments.build / "obj")
        return 0
    return not report(arguments.build, arguments.short)


if __name__ == "__main__":
    sys.exit(main())
