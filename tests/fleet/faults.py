"""The faults. Each is in force inside its `with`, and says what it has hit."""

import contextlib
import random
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from cluster import Broker, Cluster, Injector
from harness import wait_until
from network import cut, join


@dataclass
class Harm:
    """The injectors that are not named here must go on serving."""

    what: str
    refusing: list[Injector] = field(default_factory=list)  # must come to refuse, and cut streams
    silent: list[Injector] = field(default_factory=list)
    has_store: bool = True


Fault = Callable[[Cluster, random.Random], contextlib.AbstractContextManager[Harm]]


def broker_in_use(cluster: Cluster, dice: random.Random) -> Broker:
    """The loss of one that no injector uses would show little."""
    return wait_until(dice.choice(cluster.injectors).broker, "an injector to reach a broker")


@contextlib.contextmanager
def kill_a_broker(cluster: Cluster, dice: random.Random) -> Iterator[Harm]:
    broker = broker_in_use(cluster, dice)
    broker.kill()
    yield Harm(f"kill {broker.name}")
    broker.start()


@contextlib.contextmanager
def cut_off_an_injector(cluster: Cluster, dice: random.Random) -> Iterator[Harm]:
    """Agents still reach it, and it the API."""
    injector = dice.choice(cluster.injectors)
    for broker in cluster.brokers:
        cut(injector, broker)
    yield Harm(f"cut off {injector.name}", refusing=[injector])
    for broker in cluster.brokers:
        join(injector, broker)


@contextlib.contextmanager
def cut_a_broker_from_postgres(cluster: Cluster, dice: random.Random) -> Iterator[Harm]:
    broker = broker_in_use(cluster, dice)
    cut(broker, cluster.database)
    yield Harm(f"cut {broker.name} off from PostgreSQL")
    join(broker, cluster.database)


@contextlib.contextmanager
def restart_postgres(cluster: Cluster, dice: random.Random) -> Iterator[Harm]:
    crash, outlasts_leases = dice.choice((True, False)), dice.choice((True, False))
    cluster.postgres.stop(crash)
    yield Harm(
        f"{'crash' if crash else 'stop'} PostgreSQL {'for long' if outlasts_leases else 'briefly'}",
        refusing=cluster.injectors if outlasts_leases else [],
        has_store=False,
    )
    cluster.postgres.start()


@contextlib.contextmanager
def freeze_an_injector(cluster: Cluster, dice: random.Random) -> Iterator[Harm]:
    """As a paused machine does, it wakes with old grants, and with requests in its sockets."""
    injector = dice.choice(cluster.injectors)
    injector.signal(signal.SIGSTOP)
    yield Harm(f"freeze {injector.name}", silent=[injector])
    injector.signal(signal.SIGCONT)


FAULTS: dict[str, Fault] = {
    "kill-broker": kill_a_broker,
    "cut-injector": cut_off_an_injector,
    "cut-broker": cut_a_broker_from_postgres,
    "restart-postgres": restart_postgres,
    "freeze-injector": freeze_an_injector,
}
