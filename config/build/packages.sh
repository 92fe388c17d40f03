#!/bin/sh
# Usage: packages.sh check|install GROUP...
# Finds what is missing by trying it, so it works on any system. Only apt can install it.
set -eu

program() { command -v "$1" || test -x "/usr/sbin/$1"; }
library() { pkg-config --exists "$1"; }
module() { "${PYTHON:-/usr/bin/python3}" -c "import $1"; }
header() { echo "#include <$1>" | ${CC:-cc} -E -; }
postgres_server() { program initdb || ls /usr/lib/postgresql/*/bin/initdb; }
node_from() { node -e "process.exit(parseInt(process.versions.node) < $1 ? 1 : 0)"; }
go_from() { test "$(go env GOVERSION | sed -E 's/^go1\.([0-9]+).*/\1/')" -ge "$1"; }
libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
        clang -fsanitize=fuzzer,address -x c - -o /dev/null
}

# Group, Debian package, test.
table() {
    cat <<TABLE
make       make                   program make
build      gcc                    program ${CC:-cc}
build      libc6-dev              header stdio.h
build      pkg-config             program pkg-config
build      libsodium-dev          library libsodium
build      libjansson-dev         library jansson
build      libsqlite3-dev         library sqlite3
build      libpq-dev              library libpq
build      libmicrohttpd-dev      library libmicrohttpd
build      libssl-dev             library openssl
build      libuv1-dev             library libuv
build      libnghttp2-dev         library libnghttp2
build      zlib1g-dev             library zlib
build      libbrotli-dev          library libbrotlidec
build      libzstd-dev            library libzstd
build      libcurl4-openssl-dev   library libcurl
build      libseccomp-dev         library libseccomp
demo       bubblewrap             program bwrap
demo       ca-certificates        test -s /etc/ssl/certs/ca-certificates.crt -o -d /etc/pki/tls
demo       curl                   program curl
demo       python3-cryptography   module cryptography
demo       python3-h2             module h2
test       libcmocka-dev          library cmocka
test       python3-pytest         module pytest
test       python3-pytest-xdist   module xdist
test       python3-requests       module requests
test       python3-jsonschema     module jsonschema
test       python3-prometheus-client module prometheus_client
test       python3-brotli         module brotli
test       python3-zstandard      module zstandard
test       git                    program git
test       openssl                program openssl
test       faketime               program faketime
test       fish                   program fish
test       mandoc                 program mandoc
test       zsh                    program zsh
test       postgresql             postgres_server
test       iproute2               program ip
clients    chromium               program chromium
clients    default-jdk-headless   test -x /usr/bin/javac
clients    gh                     program gh
clients    nghttp2-client         program h2load
clients    pass                   program pass
clients    python3-venv           module ensurepip
node       nodejs                 node_from 18
node       npm                    program npm
go         golang-go              go_from 18
go         ca-certificates        test -s /etc/ssl/certs/ca-certificates.crt -o -d /etc/pki/tls
lint       python3-h2             module h2
lint       libcmocka-dev          library cmocka
lint       python3-cryptography   module cryptography
lint       python3-venv           module ensurepip
lint       clang-format           program clang-format
lint       clang-tidy             program clang-tidy
coverage   gcovr                  program gcovr
clang      clang                  program clang
libfuzzer  libclang-rt-dev        libfuzzer
deb        dpkg-dev               program dpkg-shlibdeps
packages   lintian                program lintian
packages   mmdebstrap             program mmdebstrap
packages   systemd-container      program systemd-nspawn
bench      git                    program git
bench      nginx-light            program nginx
bench      python3-venv           module ensurepip
bench      haproxy                program haproxy
TABLE
}

missing() {
    table | while read -r group package probe; do
        case " $* " in *" $group "*) $probe >/dev/null 2>&1 </dev/null || echo "$package" ;; esac
    done | sort -u | xargs
}

give_up() {
    echo "Missing: $packages" >&2
    if command -v apt-get >/dev/null; then
        echo "Run${1:-}: ${sudo:+sudo }apt-get install $packages" >&2
    else
        echo "These are Debian's names. Install your system's equivalents, then try again." >&2
    fi
    exit 1
}

action=$1
shift
packages=$(missing "$@")
[ -n "$packages" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
if [ "$action" != install ] || ! command -v apt-get >/dev/null; then
    give_up
elif [ -n "$sudo" ] && ! command -v sudo >/dev/null; then
    sudo=
    give_up " as root"
fi

echo "Installing what is missing, with ${sudo:+sudo }apt-get: $packages"
apt="$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120"
# The tests start their own server, so Debian is asked not to make one and leave it running.
case " $packages " in *" postgresql "*)
    no_cluster=/etc/postgresql-common/createcluster.d/locum-tests.conf
    $sudo mkdir -p "${no_cluster%/*}"
    trap '$sudo rm -f "$no_cluster"' EXIT
    echo 'create_main_cluster = false' | $sudo tee "$no_cluster" >/dev/null
esac
# One broken source fails the update, though the others may have all that is needed.
$apt update || echo "apt-get update failed; trying the package lists as they are." >&2
$apt install -y --no-install-recommends $packages >/dev/null || give_up

packages=$(missing "$@")
if [ -n "$packages" ]; then
    echo "Installed, but still not usable: $packages" >&2
    echo "If PYTHON, CC or PKG_CONFIG_LIBDIR is set, unset it and try again." >&2
    case $packages in *nodejs* | *golang*)
        echo "The first node on PATH must be 18 or later, and the first go 1.18 or later." >&2
    esac
    exit 1
fi
