"""Several brokers on one PostgreSQL database."""

import copy
import secrets

from .daemon import Locum


def give_key(locum: Locum, key: str | None = None) -> str:
    """Puts an unlock key in its key file. Returns the key: a fresh one, unless given."""
    key = key or secrets.token_hex(32)
    draft = locum.home / "key.new"
    draft.touch(0o600)
    draft.write_text(key + "\n")
    draft.replace(locum.home / "key")
    return key


def on_database(locum: Locum, url: str) -> Locum:
    """Its store will be in that database."""
    locum.configure("store.url", url)
    if not (locum.home / "key").exists():
        give_key(locum)
    return locum


def second_broker(first: Locum, second: Locum) -> Locum:
    """Gives second, from make_locum(), the key, settings and mocks that first has by now."""
    second.config = copy.deepcopy(first.config)
    second.leaks = first.leaks
    give_key(second, (first.home / "key").read_text().strip())
    return second
