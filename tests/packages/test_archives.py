"""The files of `make dist` and `make deb`."""

import json
import re
import tarfile
from pathlib import Path

from machine import run
from release import ROOT, field, make, tool


def test_everything_has_one_version(release):
    version = run(release.staged / "usr/local/bin/locum", "--version").stdout.split()[1]
    assert release.archive.name == f"locum-{version}.tar.gz"
    assert field(release.package, "Version") == version
    assert json.loads((ROOT / "docs/openapi.json").read_text())["info"]["version"] == version
    assert json.loads((ROOT / "clients/typescript/package.json").read_text())["version"] == version
    assert f'version = "{version}"' in (ROOT / "clients/python/pyproject.toml").read_text()


def test_the_archive_is_the_commit_and_no_more(release, tmp_path):
    clone = release.clone(tmp_path / "elsewhere", umask=0o077)
    (clone / ".env").write_text("KEY=stray\n")
    assert Path(make(clone, "dist", umask=0o077)).read_bytes() == release.archive.read_bytes()
    with tarfile.open(release.archive) as archive:
        files = {member.name.partition("/")[2] for member in archive if member.isfile()}
    assert files == set(tool("git", "-C", clone, "ls-files", "-z").stdout.split("\0")[:-1])


def test_dist_says_that_it_needs_a_checkout(release, tmp_path):
    run("tar", "-xf", release.archive, "-C", tmp_path, "--strip-components=1")
    result = tool("make", "-C", tmp_path, "dist", check=False)
    assert result.returncode != 0 and "no git checkout" in result.stderr


def test_the_package_does_not_depend_on_the_time_the_folder_or_the_umask(release, tmp_path):
    assert release.repacked == release.package.read_bytes()
    run("dpkg-deb", "--extract", release.package, tmp_path)
    for program in ("locum", "locum-broker", "locum-injector", "locum-init"):
        assert bytes(release.package.parent) not in (tmp_path / "usr/bin" / program).read_bytes()


def test_the_package_names_its_libraries(release):
    depends = field(release.package, "Depends")
    for library in ("libc6", "libsodium", "libpq", "libuv", "libseccomp"):
        assert re.search(rf"\b{library}\S* \(>= ", depends), depends


def test_lintian_has_no_complaint(release):
    # The source names no copyright holder, and the package invents none.
    options = [
        "--allow-root",
        "--fail-on=error,warning",
        "--suppress-tags=copyright-without-copyright-notice",
    ]
    run("lintian", *options, release.package)
