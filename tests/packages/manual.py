"""The examples of docs/deploy.md, so that the tests run what it says."""

import json
import re
from typing import Any

from release import ROOT


def _blocks(heading: str, language: str) -> list[str]:
    page = (ROOT / "docs/deploy.md").read_text()
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^##|\Z)", page, re.DOTALL | re.MULTILINE)
    assert section, f"docs/deploy.md has no section '{heading}'"
    return re.findall(rf"^```{language}\n(.*?)^```", section[1], re.DOTALL | re.MULTILINE)


def commands(heading: str) -> list[str]:
    return _blocks(heading, "sh")


def settings(heading: str) -> list[dict[str, Any]]:
    return [json.loads(block) for block in _blocks(heading, "json")]
