"""Runs small programs on Locum's own SDKs, installed by path as a user would."""

import functools
import json
import os
import select
import subprocess
import textwrap
from pathlib import Path
from typing import Any

from agent import PYTHON, QUIET, TOOLS, folder_of
from harness import TIMEOUT, Locum

ROOT = Path(__file__).resolve().parents[2]
LANGUAGES = ("python", "ts")

# say() prints a line of JSON, and pause() waits for a line. failure() describes what is thrown.
PRELUDES = {
    "python": """
import asyncio, json, os, select, signal, subprocess, sys
from datetime import datetime
from locum import *
def say(value): os.write(1, json.dumps(value).encode() + b"\\n")
def pause():  # in short steps: a read would not notice a signal that came just before it
    while not select.select([0], [], [], 0.1)[0]: pass
    os.read(0, 1)
def failure(action):
    try: action()
    except LocumError as e:
        return dict(kind=type(e).__name__, code=e.code, status=e.status, text=str(e),
                    request_id=e.request_id)
""",
    "ts": """
import { once } from "node:events";
import { Locum, LocumError } from "locum-sdk";
const say = (value) => console.log(JSON.stringify(value ?? null));
const pause = async () => { await once(process.stdin.resume(), "data"); process.stdin.unref(); };
const all = async (items) => { const list = []; for await (const i of items) list.push(i);
  return list; };
async function failure(action) {
  try { await action(); } catch (e) {
    if (!(e instanceof LocumError)) throw e;
    return { kind: e.name, code: e.code, status: e.status ?? null, text: e.message,
             request_id: e.requestId ?? null };
  }
}
""",
}


@functools.cache
def install(base: Path) -> Path:
    """A project with both SDKs. Neither install may need a registry."""
    project = base / "orchestrator"
    project.mkdir()
    (project / "package.json").write_text('{"type": "module"}')
    env = {**QUIET, "HOME": str(project), "PATH": f"{folder_of('node')}:{os.environ['PATH']}"}
    pip = ["-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "python"]
    # With --install-links it gets what the package lists, not a link to the whole folder.
    npm = ["install", "--offline", "--install-links", "--ignore-scripts", "--no-audit"]
    for command in (
        [str(PYTHON), *pip, str(ROOT / "clients/python")],
        ["npm", *npm, str(ROOT / "clients/typescript")],
    ):
        subprocess.run(command, cwd=project, env=env, check=True, timeout=6 * TIMEOUT)
    (project / "node_modules/@types").symlink_to(TOOLS / "node/node_modules/@types")
    return project


class Program:
    """One that is running."""

    def __init__(self, locum: Locum, argv: list[str], env: dict[str, str | None]) -> None:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.child = locum.spawn(*argv, env=env, bufsize=0, **pipes)
        self._leaks = locum.leaks
        self.errors = ""

    def hear(self) -> Any:
        assert select.select([self.child.stdout], [], [], 2 * TIMEOUT)[0], "it said nothing"
        line = self.child.stdout.readline()
        assert line, self.child.stderr.read().decode()
        self._leaks.watch("what an orchestrator said", line)
        return json.loads(line)

    def resume(self) -> None:
        self.child.stdin.write(b"\n")

    def finish(self, status: int = 0) -> list[Any]:
        """All else that it says. Its standard error is then in `errors`."""
        output, errors = self.child.communicate(timeout=6 * TIMEOUT)
        self._leaks.watch("an orchestrator's output", output + errors)
        self.errors = errors.decode()
        assert self.child.returncode == status, self.errors
        return [json.loads(line) for line in output.splitlines()]


class Orchestrator:
    """Each method takes a program in both languages, and uses the one that is under test."""

    def __init__(self, locum: Locum, language: str, project: Path) -> None:
        self.locum, self.language, self.project = locum, language, project
        self.temporary = locum.work / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self.env: dict[str, str | None] = {
            **QUIET,
            "PYTHONPATH": str(project / "python"),
            "PYTHONWARNINGS": "error",
            "TMPDIR": str(self.temporary),
        }

    def command(self, source: str) -> list[str]:
        if self.language == "python":
            return [str(PYTHON), "-S", "-c", source]  # -S: with no package but the SDK
        (self.project / "main.js").write_text(source)
        return [f"{folder_of('node')}/node", str(self.project / "main.js")]

    def start(self, python: str = "", ts: str = "", **env: str | None) -> Program:
        source = textwrap.dedent(python if self.language == "python" else ts)
        return Program(self.locum, self.command(PRELUDES[self.language] + source), self.env | env)

    def run(self, python: str = "", ts: str = "", **env: str | None) -> list[Any]:
        return self.start(python, ts, **env).finish()

    def failure(self, python: str, ts: str, **env: str | None) -> Any:
        """What an expression throws."""
        (failure,) = self.run(
            f"say(failure(lambda: {python}))", f"say(await failure(() => {ts}));", **env
        )
        return failure

    def state(self, token_id: str) -> str:
        return str(self.locum.api("GET", f"/v1/tokens/{token_id}")["state"])

    def leftovers(self) -> list[Path]:
        return list(self.temporary.iterdir())
