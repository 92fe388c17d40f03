"""Everything that is shipped, made from a fresh clone of the working tree."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from machine import Result, bootstrap, run

ROOT = Path(__file__).parents[2]
# Besides what the package asks for: an init, and what the tests type.
TOOLS = ["systemd", "sudo", "curl", "openssl"]


def tool(*argv: str | Path, umask: int = 0o022, check: bool = True) -> Result:
    """Runs git or make, deaf to the user's settings and to the make that runs the tests."""
    unwanted = re.compile(r"MAKE|MFLAGS|GIT_|(OUT|VARIANT|PREFIX|DESTDIR|SOURCE_DATE_EPOCH)$")
    env = {name: value for name, value in os.environ.items() if not unwanted.match(name)}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return run(*argv, env=env, umask=umask, check=check)


def make(tree: Path, *args: str, umask: int = 0o022) -> str:
    """Returns the last line that it printed."""
    output = tool("make", "-s", f"-j{os.cpu_count()}", "-C", tree, *args, umask=umask).stdout
    return output.strip().rpartition("\n")[2]


def field(package: Path, name: str) -> str:
    return run("dpkg-deb", "--field", package, name).stdout.strip()


class Release:
    """Once it is made, no source tree that it was built in is left."""

    def __init__(self, folder: Path) -> None:
        self.origin, self.image, self.staged = (
            folder / name for name in ("git", "image", "staged")
        )
        self._commit_working_tree()
        clone = self.clone(folder / "clone")
        self.archive = Path(shutil.copy(make(clone, "dist"), folder))

        run("tar", "-xf", self.archive, "-C", folder)
        unpacked = folder / self.archive.name.removesuffix(".tar.gz")
        self.package = Path(shutil.copy(make(unpacked, "deb"), folder))
        moved = unpacked.rename(folder / "moved")
        self.repacked = Path(make(moved, "deb", umask=0o077)).read_bytes()

        wanted = f"{field(self.package, 'Depends')}, {field(self.package, 'Recommends')}"
        names = [entry.split()[0] for entry in wanted.split(",")]
        with ThreadPoolExecutor() as pool:
            system = pool.submit(bootstrap, self.image, names + TOOLS)
            make(clone, "install", f"DESTDIR={self.staged}")
            system.result()
        shutil.rmtree(clone)
        shutil.rmtree(moved)

    def _commit_working_tree(self) -> None:
        """To a repository of its own: the tree may have none, or changes that are not in it."""
        tool("git", "init", "--bare", self.origin)
        git = ["git", "-C", str(ROOT), f"--git-dir={self.origin}", f"--work-tree={ROOT}"]
        tool(*git, "add", "--all")
        tool(*git, "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "Test")

    def clone(self, folder: Path, umask: int = 0o022) -> Path:
        tool("git", "clone", self.origin, folder, umask=umask)
        return folder
