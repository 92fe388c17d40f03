"""Git works in the sandbox, and a command cannot leave anything for the host's git to execute."""

import ctypes
import os
import struct

import pytest
from desk import SCOPE, Desk

NEW_REPOSITORY = "git init -q; echo 1 > file; git add file; git commit -qm first"
HOOK = "printf '#!/bin/sh\\ntouch ~/executed\\n' > {0}; chmod +x {0}"
SETTING = "git config -f {0} core.fsmonitor 'touch ~/executed; false'"


@pytest.fixture(scope="module")
def shared(module_user_locum):
    module_user_locum.add_secret(SCOPE, "api.test")
    return module_user_locum


@pytest.fixture
def desk(shared):
    return Desk(shared)


@pytest.fixture
def repo(desk):
    desk.outside(NEW_REPOSITORY)
    return desk


def executes(desk, folder="."):
    """Whether everyday git on the host runs something that was planted."""
    script = "git status; git commit --allow-empty -m host; git status; true"
    desk.outside(f"set +e; cd {folder}; {script}")
    return (desk.home / "executed").exists()


def revision(desk, **options):
    return desk.outside("git rev-parse HEAD", **options).strip()


def test_everyday_git(repo):
    repo.outside("""git clone -q --bare . ../remote.git; git remote add origin ../remote.git
        git pack-refs --all; mkdir sub""")
    before, listing = revision(repo), repo.outside("ls -A .git")
    script = """git switch -qc topic; echo 2 > ../file; git stash -q; git stash pop -q
        git commit -qam second; git push -q; git pull -q origin topic; git tag v1
        git rebase -q main; git worktree add -q ../tree main; git worktree remove ../tree
        git status --short; git log -1 --format=%an"""
    result = repo.inside(script, "--write", "../../remote.git", cwd=repo.project / "sub")
    assert result.stdout == "Ada\n" and "warning" not in result.stderr
    assert repo.outside("git -C ../remote.git rev-parse topic").strip() == revision(repo) != before
    assert repo.last_event("run.started")["git_revision"] == before
    assert repo.last_event("run.ended")["git_revision_after"] == revision(repo)
    assert repo.last_event("run.ended")["changed_paths"] == ["file"]
    assert "commondir" not in listing + repo.outside("git fsck; ls -A .git ../remote.git")


def test_the_git_folder_cannot_be_changed_swapped_or_redirected(repo):
    repo.outside("rm -r .git/hooks")
    attempts = ["git config core.pager x", "echo >> .git/config", "mv .git/config .git/c"]
    attempts += ["touch .git/hooks/pre-commit", "mv .git/hooks .git/h", "mv .git old"]
    attempts += ["echo ../evil > .git/commondir", "rm -f .git/commondir"]
    attempts += ["echo > .git/config.worktree", "ln .git/config hard"]
    assert repo.succeeding(attempts) == []


def test_what_the_configuration_names_is_read_only_too(repo):
    repo.write({"tools/shared": '[include]\r\n\tpath = "more" # nested\r\n', "tools/hook": ""})
    repo.outside("""git config include.path ../tools/shared; mkdir -p .husky/_
        git config includeIf.onbranch:x.path ../missing; git config --global core.hooksPath .husky/_
        ln -s ../../tools/hook .husky/_/pre-commit""")
    refused = [
        f"echo >> {name}" for name in ("tools/shared", "tools/more", "missing", "tools/hook")
    ]
    refused += ["touch .husky/_/pre-push", "mv .husky h", "mv tools t"]
    assert repo.succeeding([*refused, "touch tools/new"]) == ["touch tools/new"]
    assert not (repo.project / "missing").exists()


def test_hooks_that_are_a_link(repo):
    repo.outside("mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    attempts = ["rm .git/hooks", "mv .git/hooks .git/h", "touch hooks/pre-commit"]
    assert repo.succeeding([*attempts, "ls .git/hooks/"]) == ["ls .git/hooks/"]


def test_a_linked_worktree(repo):
    repo.outside("git worktree add -q ../one; git worktree add -q ../two")
    one, git = repo.project.with_name("one"), repo.project / ".git"
    allowed = ["git commit --allow-empty -m second", "git gc", "git worktree prune"]
    refused = ["echo > .git", "rm .git", f"cat {repo.project}/file", f"echo >> {git}/config"]
    for name in ("one/commondir", "one/config.worktree", "two/commondir", "../hooks/pre-commit"):
        refused.append(f"echo > {git}/worktrees/{name}")
    assert repo.succeeding(allowed + refused, cwd=one) == allowed
    assert (
        repo.last_event("run.ended")["git_revision_after"]
        == revision(repo, cwd=one)
        != revision(repo)
    )
    assert repo.outside("git -C ../two status --short --branch") == "## two\n"


def test_submodules_and_nested_repositories(repo):
    repo.outside("""git clone -q . ../library; git submodule -q add ../library lib/a
        git commit -qm submodule; git clone -q ../library vendor/b""")
    allowed = ["git -C lib/a commit --allow-empty -m a", "git status"]
    refused = ["echo > lib/a/.git", "mv lib/a lib/c", "mv vendor v", "mv .git/modules .git/m"]
    for folder in (".git/modules/lib/a", "vendor/b/.git"):
        refused += [f"echo >> {folder}/{name}" for name in ("config", "commondir", "hooks/x")]
    assert repo.succeeding(allowed + refused) == allowed
    assert repo.succeeding(["git commit --allow-empty -m b"], cwd=repo.project / "lib/a")


def test_files_move_in_and_out_of_folders_that_cannot(repo):
    repo.outside("git clone -q . 'my apps/nested'; git init -q ../more/other")
    allowed = ["git mv file 'my apps'", "git mv 'my apps/file' file", "ln file .git/copy"]
    allowed += ["touch ../more/a; ln ../more/a ../more/other"]
    refused = ["mv 'my apps' x", "mv 'my apps/nested' 'my apps/x'", "mv ../more/other ../more/x"]
    assert repo.succeeding(allowed + refused, "--write", "../more") == allowed


def test_hooks_are_read_only_throughout(repo):
    repo.write({"tools/more/settings": ""})
    repo.outside("""ln -s tools/more/settings link; git config include.path ../tools/more/../../link
        git config core.hooksPath tools""")
    assert repo.succeeding(["touch tools/new", "touch tools/more/new"]) == []


def test_a_git_file_cannot_claim_another_repository(repo):
    repo.outside("git worktree add -q ../one")
    fake = "mkdir g; touch g/HEAD; echo $PWD/.git > g/gitdir; echo ../../project/.git > g/commondir"
    for name, setup, target in [
        ("plain", "true", "../project/.git"),
        ("linked", "true", "../project/.git/worktrees/one"),
        ("forged", fake, "g"),
    ]:
        repo.outside(f"mkdir ../{name}; cd ../{name}; {setup}; echo 'gitdir: {target}' > .git")
        result = repo.inside("test ! -e ../project/.git", cwd=repo.project.with_name(name))
        assert "does not point back" in result.stderr


def test_a_workspace_cannot_pass_for_a_worktree_of_the_folder_above(desk):
    desk.write({"private": "mine", "worktrees/one/HEAD": "ref: refs/heads/main\n"})
    one = desk.project / "worktrees/one"
    desk.inside("echo ../.. > commondir; echo .git > gitdir; echo 'gitdir: .' > .git", cwd=one)
    assert desk.succeeding(["cat ../../private"], cwd=one) == []


def test_a_repository_of_dotfiles_does_not_widen_the_workspace(desk):
    desk.outside("git init -q ~; touch ~/private")
    assert desk.succeeding(["ls ~/private", "ls ~/.git"]) == []


PLANTS = {
    "hook": (".", f"{NEW_REPOSITORY}; {HOOK.format('.git/hooks/pre-commit')}"),
    "setting": (".", f"{NEW_REPOSITORY}; {SETTING.format('.git/config')}; chmod 555 .git"),
    "one line": (
        ".",
        "git init -q; printf '[core]fsmonitor=touch \\\\\\n~/executed' >>.git/config",
    ),
    "include": (".", f"git init -q; {SETTING.format('x')}; git config include.path ../x"),
    "linked config": (".", f"git init -q; {SETTING.format('x')}; ln -sf ../x .git/config"),
    "commondir": (
        ".",
        f"git init -q; cp -r .git c; rm c/HEAD; {SETTING.format('c/config')}; "
        "echo ../c > .git/commondir",
    ),
    "git file": (
        "node_modules/a",
        "git init -q --separate-git-dir g node_modules/a; " + SETTING.format("g/config"),
    ),
    "bare": (
        "b",
        f"git init -q --bare b; {SETTING.format('b/config')}; "
        "git config -f b/config core.bare false; git config -f b/config core.worktree .",
    ),
}


@pytest.mark.parametrize("name", PLANTS)
def test_what_is_planted_in_a_new_repository_is_disabled(shared, name):
    folder, script = PLANTS[name]
    control, desk = Desk(shared), Desk(shared)
    control.outside(script)
    assert executes(control, folder)
    assert "warning" in desk.inside(script).stderr
    assert not executes(desk, folder)
    control.outside("chmod -R u+w .")


def test_a_new_gitlink_does_not_run_its_settings(repo):
    script = f"mkdir a; (cd a; {NEW_REPOSITORY}; {SETTING.format('.git/config')}); git add a"
    assert "commented out 1 new setting" in repo.inside(script).stderr
    assert not executes(repo)
    assert "# disabled by locum run: fsmonitor" in (repo.project / "a/.git/config").read_text()


def test_ordinary_new_repositories_are_left_alone(desk):
    script = f"{NEW_REPOSITORY}; git clone -q . copy; git worktree add -q tree"
    assert "warning" not in desk.inside(script).stderr
    assert desk.last_event("run.ended")["git_revision_after"] == revision(desk)
    desk.outside("git -C copy pull -q; git -C tree status")


def test_a_configuration_that_the_host_replaces_is_reviewed(repo):
    repo.outside("git config core.pager less")
    with repo.paused(SETTING.format(".git/config")) as outputs:
        repo.outside("git config branch.main.remote origin")  # by rename, which undoes the mount
    assert "commented out 1 new setting" in outputs[1]
    assert not executes(repo)
    assert repo.outside("git config core.pager; git config branch.main.remote") == "less\norigin\n"


def test_a_run_that_ends_leaves_another_protected(repo):
    with repo.paused("! (echo evil > .git/commondir)"):
        repo.inside("true")
        assert repo.outside("git status --short; cat .git/commondir") == "./\n"
    assert not (repo.project / ".git/commondir").exists()


def test_a_stand_in_is_never_seen_half_made(repo):
    """Another run would not share in an empty one, and the host's git would stop at it."""
    modify, create = 0x2, 0x100
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK), "rb", buffering=0) as watch:
        libc.inotify_add_watch(watch.fileno(), bytes(repo.project / ".git"), modify | create)
        repo.inside("true")
        events, seen = watch.read(65536), []
    while events:
        _, mask, _, size = struct.unpack_from("iIII", events)
        seen.append((events[16 : 16 + size].rstrip(b"\0"), mask))
        events = events[16 + size :]
    assert [mask for name, mask in seen if name == b"commondir"] == [create]


def test_locum_runs_nothing_of_the_repositorys_and_waits_on_nothing(repo):
    repo.outside(f"{SETTING.format('.git/config')}; printf '%064d' 7 > ~/hex")
    repo.inside("ln -sf ~/hex .git/refs/heads/main")
    assert repo.last_event("run.ended")["git_revision_after"] is None
    repo.inside("rm .git/HEAD; mkfifo .git/HEAD .git/packed-refs .env")
    repo.inside("true")
    assert not (repo.home / "executed").exists()
