"""Does what `docker run` does with --env-file and --volume, in a bubblewrap with no other files."""

import argparse
import os
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("verb", choices=["run"])
parser.add_argument("--rm", action="store_true")
parser.add_argument("--network", choices=["host"], required=True)
parser.add_argument("--env-file", type=Path, required=True)
parser.add_argument("--volume", action="append", default=[])
parser.add_argument("image")
parser.add_argument("command", nargs="+")
arguments = parser.parse_args()

words = ["bwrap", "--unshare-user", "--dev", "/dev", "--tmpfs", "/tmp"]
for folder in ("/usr", "/bin", "/lib", "/lib64"):
    words += ["--ro-bind-try", folder, folder]
for volume in arguments.volume:
    source, target, *options = volume.split(":")
    words += ["--ro-bind" if options == ["ro"] else "--bind", source, target]
# The image's own settings: all that keeps its clients quiet.
env = {
    "PATH": os.environ["PATH"],
    "HOME": "/tmp",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GH_TELEMETRY": "false",
}
env |= dict(line.split("=", 1) for line in arguments.env_file.read_text().splitlines())
os.execvpe("bwrap", [*words, "--", *arguments.command], env)
