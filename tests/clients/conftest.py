"""The end-to-end fixtures, an agent that runs real clients, and a browser for the console."""

import sys
from pathlib import Path

import pytest
from agent import Agent
from browser import Tab, chromium
from company import Company

sys.path.append(str(Path(__file__).parents[1]))
pytest_plugins = ["e2e.conftest"]


@pytest.fixture
def agent(locum):
    return Agent(locum)


@pytest.fixture(scope="module")
def module_agent(module_locum):
    return Agent(module_locum)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Not for the session: Playwright holds the thread's event loop for as long as it runs."""
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture(scope="module")
def company(module_locum):
    made = Company(module_locum)
    made.work()
    return made


@pytest.fixture
def open_tab(browser, make_locum):
    """The test fails, as it ends, on any of a tab's problems. Tabs close before any Locum does."""
    tabs = []

    def make(locum, **options):
        tabs.append(Tab(browser, locum, **options))
        return tabs[-1]

    yield make
    assert [problem for tab in tabs for problem in tab.close()] == []


@pytest.fixture
def console(open_tab, company):
    """console("auditor") is a tab in which that role has signed in."""
    return lambda role, **options: open_tab(company.locum, **options).sign_in(company.keys[role])
