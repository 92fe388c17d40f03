"""Checks an export by "The format" in docs/audit-proof.md, with none of Locum's code."""

import hashlib
import json
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

MEMBERS = ["mark", "key_id", "previous", "signature", "first_seq", "range_signature"]


class NotWholeError(Exception):
    pass


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=32).digest()


def split(line: bytes) -> tuple[bytes, Any]:
    """The event's bytes, and its proof."""
    event, _, proof = line.rpartition(b',"proof":')
    return event + b"}", json.loads(proof[:-1])


def need(condition: object, what: str) -> None:
    if not condition:
        raise NotWholeError(what)


def check(export: bytes, public_key: str, checkpoint: Any = None) -> tuple[int, int, str]:
    """Returns the first seq, the last and its hash."""
    key = bytes.fromhex(public_key)

    def need_signed(signature: str, text: str) -> None:
        try:
            Ed25519PublicKey.from_public_bytes(key).verify(bytes.fromhex(signature), text.encode())
        except InvalidSignature:
            raise NotWholeError(f"no signature of {text}") from None

    lines = [split(line) for line in export.removesuffix(b"\n").split(b"\n")]
    first, start, end = json.loads(lines[0][0])["seq"], lines[0][1], lines[-1][1]
    need(start.get("key_id") == digest(key)[:8].hex(), "no start under this key")
    hashes = {first - 1: bytes.fromhex(start["previous"]) if first > 1 else bytes(32)}

    for seq, (event, proof) in enumerate(lines, first):
        hashes[seq] = digest(hashes[seq - 1] + event)
        need(event.isascii() and event.decode().isprintable(), f"event {seq} is not plain text")
        need(json.loads(event)["seq"] == seq, f"event {seq} is not in its place")
        need(list(proof) == [m for m in MEMBERS if m in proof], f"event {seq} has a strange proof")
        need(proof["mark"] == hashes[seq][:8].hex(), f"event {seq} was edited")
        need(json.loads(event)["type"] != "audit.broken", f"event {seq} records a break")
        if "signature" in proof:
            need_signed(proof["signature"], f"locum-audit-v1 {seq} {hashes[seq].hex()}")

    last = max(hashes)
    need("signature" in end and end.get("first_seq") == first, "no end")
    need_signed(end["range_signature"], f"locum-export-v1 {first} {last} {hashes[last].hex()}")
    if checkpoint:
        seq, held = checkpoint["seq"], checkpoint["hash"]
        need_signed(checkpoint["signature"], f"locum-audit-v1 {seq} {held}")
        need(hashes.get(seq) == bytes.fromhex(held), "not the checkpoint's log")
    return first, last, hashes[last].hex()
