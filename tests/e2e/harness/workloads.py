"""An issuer of workloads' OIDC tokens, with discovery."""

import base64
import json
import threading
import time
import uuid
from typing import Any, TypeAlias

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa, utils

from .daemon import Locum
from .jwts import rsa_key
from .mock import Exchange
from .process import TIMEOUT

Key: TypeAlias = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

ISSUER = "https://ci.test"
AUDIENCE = "https://locum.test"
TRUST = {"issuer": ISSUER, "audience": AUDIENCE, "claims": {"repository": "acme/app"}}


def encode(value: Any) -> str:
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def public_jwk(key: Key, kid: str) -> dict[str, str]:
    if isinstance(key, rsa.RSAPrivateKey):
        modulus = key.public_key().public_numbers().n.to_bytes(key.key_size // 8, "big")
        return {"kty": "RSA", "kid": kid, "use": "sig", "n": encode(modulus), "e": "AQAB"}
    point = key.public_key().public_numbers()
    x, y = (encode(number.to_bytes(32, "big")) for number in (point.x, point.y))
    return {"kty": "EC", "kid": kid, "crv": "P-256", "x": x, "y": y}


def sign(key: Key, header: Any, claims: Any) -> str:
    text = f"{encode(header)}.{encode(claims)}"
    if isinstance(key, rsa.RSAPrivateKey):
        signature = key.sign(text.encode(), padding.PKCS1v15(), hashes.SHA256())
    else:
        pair = utils.decode_dss_signature(key.sign(text.encode(), ec.ECDSA(hashes.SHA256())))
        signature = b"".join(number.to_bytes(32, "big") for number in pair)
    return f"{text}.{encode(signature)}"


class WorkloadIssuer:
    """Make it before the daemon starts. The signature of each token enters the leak register."""

    def __init__(self, locum: Locum) -> None:
        self.locum = locum
        self.keys: dict[str, Key] = {"one": rsa_key("workloads")}
        self.discovery = {"issuer": ISSUER, "jwks_uri": f"{ISSUER}/keys"}
        self.status = 200
        self.asked: list[str] = []
        self.gate = threading.Event()  # answers wait while it is clear
        self.gate.set()
        locum.mock("ci.test").handle(self._serve)

    def _serve(self, exchange: Exchange) -> None:
        self.asked.append(exchange.request.target)
        self.gate.wait(TIMEOUT)
        documents = {
            "/.well-known/openid-configuration": self.discovery,
            "/keys": {"keys": [public_jwk(key, kid) for kid, key in self.keys.items()]},
        }
        exchange.respond(json.dumps(documents[exchange.request.target]), self.status)

    def claims(self, **changes: Any) -> dict[str, Any]:
        """Shaped as GitHub Actions' are. None leaves one out."""
        now = int(time.time())
        claims = {
            "iss": ISSUER,
            "aud": AUDIENCE,
            "sub": "repo:acme/app:ref:refs/heads/main",
            "repository": "acme/app",
            "ref": "refs/heads/main",
            "jti": str(uuid.uuid4()),
            "nbf": now - 600,
            "iat": now,
            "exp": now + 300,
        }
        return {name: value for name, value in (claims | changes).items() if value is not None}

    def token(self, key: Key | None = None, header: Any = None, **changes: Any) -> str:
        key = key or self.keys["one"]
        algorithm = "RS256" if isinstance(key, rsa.RSAPrivateKey) else "ES256"
        token = sign(key, {"alg": algorithm, "kid": "one"} | (header or {}), self.claims(**changes))
        self.locum.leaks.add(token.rpartition(".")[2])
        return token

    def trust(self, name: str = "ci", scopes: tuple[str, ...] = (), **changes: Any) -> Any:
        body = {"name": name, "role": "agent", "scopes": scopes, "oidc": TRUST | changes}
        return self.locum.api("POST", "/v1/identities", body)
