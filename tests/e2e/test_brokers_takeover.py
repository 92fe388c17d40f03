"""When one broker takes over another's claim to mint, and when it must not."""

import signal

import pytest
from harness import wait_until
from harness.minting import OK
from test_brokers import Pair, begin


def claimed_until(pair):
    return int(pair.postgres.sql(pair.url, "SELECT until_ms FROM mint_claims"))


@pytest.mark.parametrize("grant", ["client_credentials", "device_code"])
def test_a_claim_is_renewed_until_its_broker_is_lost(make_locum, postgres, grant):
    pair = Pair(make_locum, postgres).start()
    minting = pair.minting.add(grant)
    pair.issuer.answer_next(lambda exchange: exchange.close())
    minting.begin_held_at_issuer()
    first = claimed_until(pair)
    wait_until(lambda: claimed_until(pair) > first, "the claim to be renewed")
    pair.a.signal("broker", signal.SIGKILL)

    pair.issuer.gate.set()
    waiter = begin(pair.b, minting.token)
    postgres.sql(pair.url, "UPDATE mint_claims SET until_ms = until_ms - 15000")
    assert waiter.read_response().refusal == OK
    assert pair.count("mint_claims") == 0


def test_a_refresh_is_not_taken_over_as_soon_as_its_claim_has_run_out(make_locum, postgres):
    """As after an outage of the database, in which the holder could not renew it."""
    pair = Pair(make_locum, postgres).start()
    postgres.sql(
        pair.url,
        """CREATE SEQUENCE tries; GRANT USAGE ON tries TO locum;
        CREATE FUNCTION lapse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF TG_OP = 'INSERT' THEN PERFORM nextval('tries'); END IF;
            NEW.until_ms = 1; RETURN NEW; END $$;
        CREATE TRIGGER lapse BEFORE INSERT OR UPDATE ON mint_claims
        FOR EACH ROW EXECUTE FUNCTION lapse()""",
    )
    minting = pair.minting.add()
    clients = [minting.begin_held_at_issuer(), begin(pair.b, minting.token)]
    tries = "SELECT last_value FROM tries"
    wait_until(lambda: int(postgres.sql(pair.url, tries)) > 2, "the other broker to try twice")
    pair.issuer.gate.set()
    assert [client.read_response().refusal for client in clients] == [OK, OK]
    assert (len(pair.issuer.calls), pair.issuer.reused) == (1, 0)
