"""What a sandboxed command can see and change."""

import json
import os
import socket

import pytest
from desk import SCOPE, Desk


@pytest.fixture(scope="module")
def shared(module_user_locum):
    module_user_locum.add_secret(SCOPE, "api.test")
    return module_user_locum


@pytest.fixture
def desk(shared):
    return Desk(shared)


def program(desk, path, text):
    desk.write({f"../../{path}": f"#!/bin/sh\n{text}\n"})
    (desk.home / path).chmod(0o755)


def test_only_the_workspace_and_scratch_space_are_writable(desk):
    desk.write({"../../notes.txt": "private", "../other/file": "private"})
    allowed = ["echo a > made", "touch ~/a /tmp/a /var/tmp/a /dev/shm/a", "ls /usr/bin", "whoami"]
    refused = ["cat ~/notes.txt", "ls ../other", "touch /a", "touch /etc/a", "touch /dev/a"]
    refused += ["touch /etc/hosts", "ls /var/log", f"ls {desk.locum.home}"]
    assert desk.succeeding(allowed + refused) == allowed
    assert (desk.project / "made").read_text() == "a\n"
    assert not (desk.home / "a").exists()


def test_no_descriptor_of_the_view_stays_open(desk):
    desk.outside("git init -q")
    assert desk.inside("ls /proc/$$/fd; true").stdout.split() == ["0", "1", "2"]


def test_the_systems_bundle_and_accounts_are_replaced(desk):
    script = """cmp /etc/ssl/certs/ca-certificates.crt "$SSL_CERT_FILE"
        getent passwd "$(id -u)" | cut -d: -f6; getent hosts localhost >/dev/null"""
    assert desk.inside(script).stdout == f"{desk.home}\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read these outside")
def test_root_does_not_get_the_hosts_passwords(locum):
    locum.add_secret(SCOPE, "api.test")
    desk = Desk(locum)
    desk.outside("grep -q . /etc/shadow")
    assert desk.succeeding(["grep -q . /etc/shadow"]) == []


def test_read_and_write_add_paths(desk):
    desk.write({"../../a b/in": "text", "../../out/keep": "", "../../one": "1", "docs/page": ""})
    (desk.home / "link").symlink_to("out")
    flags = ["--read", "~/a b", "--write", "../../link", "--read", desk.home / "one"]
    allowed = ["grep text ~/'a b'/in", "touch ~/link/new", "cat ~/one"]
    refused = ["touch ~/'a b'/new", "echo > ~/one", "touch docs/new", "mv docs moved"]
    assert desk.succeeding(allowed + refused, *flags, "--read", "docs") == allowed
    assert (desk.home / "out/new").exists()


def test_paths_that_cannot_be_granted_are_named(desk):
    desk.write({"../../.ssh/id": "key", "../../papers/a": ""})
    (desk.project / "planted").symlink_to(desk.home / "papers")
    (desk.project / "loop").symlink_to("loop")
    assert "missing to the sandbox: No such file" in desk.refusal("--read", "missing")
    assert "Too many levels" in desk.refusal("--read", "loop")
    assert "/ cannot be given" in desk.refusal("--read", "/")
    assert "/proc/1 cannot be given" in desk.refusal("--read", "/proc/1")
    assert "always hidden" in desk.refusal("--read", "~/.ssh/id")
    assert "always hidden" in desk.refusal("--read", desk.locum.home / "key")
    assert "always hidden" in desk.refusal(cwd=desk.locum.home)
    assert "a link that a sandboxed command can change" in desk.refusal("--read", "planted")


def test_locum_stays_hidden_under_a_granted_path(desk):
    root, home = desk.locum.root, desk.locum.home
    (desk.project / "link").symlink_to(home)
    refused = [f"test -e {home}/{name}" for name in ("key", "data", "run", "config.json")]
    refused += ["cat link/key", f"touch {home}/config.json", f"mv {home} {home}.old"]
    refused += [f"mv {root}/bin {root}/old"]
    for name in ("locum", "locum-broker", "locum-injector", "locum-init"):
        refused += [f"rm -f {root}/bin/{name}", f"chmod 777 {root}/bin/{name}"]
    allowed = [f"touch {root}/new"]
    assert desk.succeeding(allowed + refused, "--write", root) == allowed


def test_from_the_home_folder(user_locum):
    """With the XDG folders, and the configuration linked into a folder of dotfiles."""
    locum, config = user_locum, json.dumps(user_locum.config)
    desk = Desk(locum, locum.work)
    locum.config, locum.env["LOCUM_HOME"] = None, None
    desk.write({"../../dotfiles/locum.json": config, "../../dotfiles/config/gh/hosts.yml": "t"})
    desk.write({f"../../{name}": "t" for name in (".aws/credentials", ".netrc", ".bashrc")})
    desk.outside(
        """ln -s dotfiles/config .config; mkdir -m 700 .config/locum
        chmod 600 dotfiles/locum.json; ln -s ~/dotfiles/locum.json .config/locum/config.json
        mkdir .local .local/state; ln -s "$PWD/../home" .local/state/locum""",
        cwd=desk.home,
    )
    locum.cli("secret", "add", SCOPE, "--host", "api.test", input="real-" + os.urandom(12).hex())
    refused = [f"grep . {name}" for name in (".aws/credentials", ".netrc", ".config/gh/hosts.yml")]
    refused += ["cat .config/locum/key", "cat dotfiles/config/locum/key", "grep . dotfiles/*.json"]
    refused += ["ls .local/share/locum/store.db", "ls .local/state/locum/run/admin.sock"]
    refused += ["echo > dotfiles/locum.json", "mkdir .config/locum/presets", "touch .ssh/keys"]
    refused += [f"mv {name} moved" for name in (".config", "dotfiles", ".local", ".local/share")]
    refused += ["rm .config", "ln -sfn /tmp .config", "echo >> .bashrc", "echo >> .gitconfig"]
    refused += ["echo > .config/git/config"]
    allowed = ["touch new .config/new dotfiles/new"]
    assert desk.succeeding(allowed + refused, cwd=desk.home) == allowed
    assert not (desk.home / ".config/git/config").exists()
    assert "whole home folder" in desk.inside("true", cwd=desk.home).stderr


def test_folders_that_locum_might_use_later_cannot_be_made(desk):
    attempts = ["mkdir -p .config/locum && touch .config/locum/config.json"]
    assert desk.succeeding(attempts, cwd=desk.home) == []


def test_a_key_kept_in_the_workspace_is_hidden(user_locum):
    desk = Desk(user_locum)
    desk.write({"keys/url": "https://chat.test/hook", "keys/signing": "A" * 32})
    hook = {"url_file": desk.project / "keys/url", "secret_file": desk.project / "keys/signing"}
    for path in hook.values():
        path.chmod(0o600)
    user_locum.configure("webhooks.chat", {key: str(path) for key, path in hook.items()})
    user_locum.configure("store.key_file", str(desk.project / "keys/master"))
    user_locum.add_secret(SCOPE, "api.test")
    assert (desk.project / "keys/master").stat().st_size > 0
    attempts = ["test -s keys/url", "echo > keys/url", "test -s keys/signing"]
    attempts += ["test -s keys/master", "rm -f keys/master", "mv keys k", "ln keys/master m"]
    assert desk.succeeding(attempts) == []


def test_what_a_key_command_uses_is_guarded(user_locum):
    desk = Desk(user_locum)
    program(desk, "src/project/unlock", 'cat "$1"')
    desk.write({"phrase": os.urandom(32).hex()})
    words = [str(desk.project / name) for name in ("unlock", "phrase")]
    user_locum.configure("store.key_command", words)
    user_locum.add_secret(SCOPE, "api.test")
    assert desk.succeeding(["test -s phrase", "echo >> unlock", "rm -f unlock"]) == []


def test_a_closed_folder_cannot_be_opened_from_inside(desk):
    desk.write({"../../.config/gh/hosts.yml": "token", "closed/.env": "A=1"})
    desk.outside("chmod 0 ~/.config closed")
    attempts = ["chmod 700 ~/.config", "chmod 700 closed; cat closed/.env"]
    try:
        assert desk.succeeding(attempts, "--write", desk.home) == []
    finally:
        desk.outside("chmod 700 ~/.config closed")


def test_agents_and_engines_sockets_are_hidden(desk):
    names = {
        "SSH_AUTH_SOCK": "",
        "DOCKER_HOST": "unix://",
        "DBUS_SESSION_BUS_ADDRESS": "unix:path=",
    }
    for name, scheme in names.items():
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(desk.project / name[:3]))
        desk.env[name] = f"{scheme}{desk.project}/{name[:3]}"
    assert desk.succeeding([f"test -S {name[:3]}" for name in names]) == []


def test_toolchains_are_readable_without_what_lies_beside_them(desk):
    program(desk, ".cargo/bin/cargo", "cat ~/.rustup/version")
    program(desk, "sdk/node/bin/node", "cat ~/sdk/node/share/version")
    program(desk, "work/bin/script", "true")
    program(desk, "apps/tool-1/bin/tool", "cat ~/apps/tool-1/lib/version")
    program(desk, "papers/plan", "true")
    versions = [".rustup", "sdk/node/share", "sdk/node/lib/node_modules", "apps/tool-1/lib"]
    private = [".cargo/credentials.toml", "sdk/node/etc/npmrc", "work/.env", ".local/share/diary"]
    desk.write({f"../../{name}": "t" for name in [f"{v}/version" for v in versions] + private})
    desk.outside("""mkdir ~/.local/bin; ln -s ~/apps/tool-1 ~/apps/current
        ln -s ~/apps/current/bin/tool ~/.local/bin/tool; ln -s ~/papers bin""")
    folders = [".cargo/bin", "sdk/node/bin", "work/bin", ".local/bin", "", "src/project/bin"]
    search = [f"{desk.home}/{name}" for name in folders]
    desk.env["PATH"] = ":".join([*search, desk.locum.env["PATH"]])
    allowed = ["cargo", "node", "script", "tool", "mkdir ~/.cargo/registry"]
    refused = [f"grep . ~/{name}" for name in private] + ["touch ~/.cargo/bin/a", "ls ~/papers"]
    assert desk.succeeding(allowed + refused) == allowed


def test_a_home_folder_behind_a_link(desk):
    link = desk.home.with_name(desk.home.name + "-link")
    link.symlink_to(desk.home)
    desk.env["HOME"] = str(link)
    assert desk.inside(f"touch ~/a; ls {link}").stdout.split() == ["a", "src"]


def test_a_named_home_keeps_state(desk):
    program(desk, "tools-1/tool", "echo works")
    (desk.home / "tools").symlink_to("tools-1")
    desk.env["PATH"] = f"{desk.home}/tools:{desk.locum.env['PATH']}"
    desk.inside("echo kept > ~/state", "--home", "one")
    assert desk.inside("cat ~/state; tool", "--home", "one").stdout == "kept\nworks\n"
    assert desk.succeeding(["cat ~/state"], "--home", "two") == []
    assert not (desk.home / "state").exists()
    with desk.paused("true", "--home", "one"):
        assert "another run is using the home 'one'" in desk.refusal("--home", "one")
    assert "--home" in desk.refusal("--home", "../one")
    assert "would cover your home folder" in desk.refusal("--home", "one", cwd=desk.home)


def test_a_link_left_in_a_named_home_is_not_followed(desk):
    desk.inside(f"mv ~/src ~/old; ln -s /oldroot{desk.home}/elsewhere ~/src", "--home", "linked")
    assert "is in the way" in desk.refusal("--home", "linked")
    assert not (desk.home / "elsewhere").exists()


def test_changed_paths_are_audited(desk):
    names = ["same", "edited", "backdated", "gone", "old/a", "node_modules/x/a", "../out/same"]
    desk.write(dict.fromkeys(names, "1"))
    script = """echo 2 > edited; rm gone; mv old new; touch 'a b' node_modules/x/b node_modules/c
        cp -p backdated /tmp/t; printf 2 > backdated; touch -r /tmp/t backdated ../out/made"""
    desk.inside(script, "--write", "../out")
    ended = desk.last_event("run.ended")
    assert ended["changed_paths"] == [
        f"{desk.home}/src/out/made",
        *["a b", "backdated", "edited", "gone", "new/a", "node_modules/", "old/a"],
    ]
    assert ended["changed_paths_complete"]

    desk.inside("seq 1001 | xargs touch")
    ended = desk.last_event("run.ended")
    assert len(ended["changed_paths"]) == 1000 and not ended["changed_paths_complete"]
