"""Fixtures. Any test fails, as it ends, on a leaked value, a sanitizer report or a crash."""

import os
import signal
import sqlite3
import threading

import pytest
from harness import BIN, Authority, Locum, Site
from harness.brokers import on_database
from harness.pairings import Pairings
from harness.postgres import Postgres

TEST_SECONDS = 180
ON_POSTGRES = os.environ.get("LOCUM_TEST_STORE") == "postgresql"

live: list[Locum] = []


def pytest_report_header():
    return f"executables: {BIN}; store: {'PostgreSQL' if ON_POSTGRES else 'SQLite'}"


def pytest_configure():
    if ON_POSTGRES:
        sqlite3.connect = lambda *_, **__: pytest.skip("it opens the SQLite file")
    if threading.current_thread() is threading.main_thread():
        # As with Ctrl-C, the fixtures then stop their daemons.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # A shell's background job ignores these, and so would every command that a test starts.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)
        signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"hung for {TEST_SECONDS} s"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    signal.alarm(TEST_SECONDS)
    yield
    signal.alarm(0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.failed:
        report.sections += [("Locum's log", locum.log()[-4000:]) for locum in live]


def fail_on(problems):
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def supply(ca, request):
    made, databases = [], []
    postgres = request.getfixturevalue("postgres") if ON_POSTGRES else None

    def make(**options):
        made.append(Locum(ca, **options))
        live.append(made[-1])
        if postgres:
            databases.append(postgres.database())
            on_database(made[-1], databases[-1])
        return made[-1]

    yield make
    for locum in made:
        live.remove(locum)
    problems = [problem for locum in made for problem in locum.close()]
    for url in databases:
        postgres.drop(url)
    fail_on(problems)


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    """The authority behind the mocks' certificates, which every Locum here trusts."""
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="session")
def postgres():
    """Shared, so a test that stops or disturbs a server starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def sqlite_only():
    """For a test that reads or moves the store's file."""
    if ON_POSTGRES:
        pytest.skip("it needs the SQLite file")


@pytest.fixture
def make_locum(ca, request):
    """For a test that needs several, or make_locum(home_name=...)."""
    yield from supply(ca, request)


@pytest.fixture
def locum(make_locum):
    return make_locum()


@pytest.fixture
def user_locum(make_locum):
    """For the sandbox: it runs as an ordinary user, even if the tests run as root."""
    return make_locum(unprivileged=True)


@pytest.fixture(scope="module")
def make_module_locum(ca, request):
    yield from supply(ca, request)


@pytest.fixture(scope="module")
def module_locum(make_module_locum):
    """One for a whole file, so that a long table does not start a daemon for each row."""
    return make_module_locum()


@pytest.fixture(scope="module")
def module_user_locum(make_module_locum):
    return make_module_locum(unprivileged=True)


@pytest.fixture
def own_site(locum):
    """For a test that changes the settings or the store, or disturbs a process."""
    return Site(locum)


@pytest.fixture(scope="module")
def module_site(module_locum):
    return Site(module_locum)


@pytest.fixture
def site(module_site):
    """Its daemon and token last for the whole file; its mocks start afresh."""
    yield module_site
    module_site.api.reset()
    module_site.other.reset()


@pytest.fixture(scope="module")
def module_pairs(module_locum):
    return Pairings(module_locum)


@pytest.fixture
def pairs(module_pairs):
    yield module_pairs
    module_pairs.reset()


@pytest.fixture(autouse=True)
def check_shared_locums():
    yield
    for locum in live:
        locum.close_clients()
    fail_on([problem for locum in live for problem in locum.problems()])
