"""Who may use the gate. It spends keys, so a web page or a neighbour must not be able to."""

import asyncio
import os
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web
from multidict import CIMultiDict, CIMultiDictProxy

from advisor_gate.config.load import Snapshot
from advisor_gate.config.schema import is_loopback
from advisor_gate.errors import GateError
from advisor_gate.gate.caller import key

_TOKEN_HEADERS = ("x-gateway-token", "x-api-key", "authorization")
_SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
# Under WSL the user's browser is outside Linux.
_SHOWS_OWNERS = os.uname().sysname == "Linux" and "microsoft" not in os.uname().release.lower()


@lru_cache(maxsize=64)
def _names_loopback(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _presented(value: str) -> bytes:
    scheme, _, rest = value.partition(" ")
    if scheme.lower() == "basic":  # a browser opening /reviews
        with suppress(ValueError):
            value = b64decode(rest).decode().partition(":")[2]
    elif scheme.lower() == "bearer":
        value = rest
    return value.strip().encode(errors="replace")


def admit(headers: CIMultiDictProxy[str], snapshot: Snapshot) -> tuple[str, CIMultiDict[str]]:
    """A digest of the client's token ("" if the gate has none), and the headers without that token."""
    host = headers.get("host", "")
    # A gate with no tokens listens on loopback. A foreign name there means DNS rebinding.
    if not snapshot.tokens and not _names_loopback(host):
        raise GateError(403, "the Host header must be 127.0.0.1 or localhost, or set client_tokens_env")
    if "origin" in headers and headers["origin"].partition("://")[2] != host:
        raise GateError(403, "a request from another Origin is refused")

    client, rest = "", headers.copy()
    for name in _TOKEN_HEADERS if snapshot.tokens else ():
        for value in headers.getall(name, ()):
            presented = _presented(value)
            if any(compare_digest(presented, token.encode(errors="replace")) for token in snapshot.tokens):
                client = client or key("client", presented)
                rest.popall(name, None)
    if snapshot.tokens and not client:
        raise GateError(401, "send a client token, as the API key or in the x-gateway-token header")
    return client, rest


async def admit_reader(http: web.BaseRequest, snapshot: Snapshot) -> None:
    """Any user of a machine can call its loopback, and the state file is for the gate's own user alone.

    A pod is one party, whose containers and `kubectl port-forward` may each be another user.
    """
    if snapshot.tokens or os.environ.get("POD_NAME") or not _SHOWS_OWNERS:
        return
    ends = [http.get_extra_info(name) for name in ("peername", "sockname")]
    if None in ends or await asyncio.to_thread(_owner, *ends) != os.geteuid():
        raise GateError(
            403,
            "a gate with no client tokens shows its tasks only to the user who runs it; "
            "run `advisor-gate tasks` as that user, or set server.client_tokens_env",
        )


def _owner(near: tuple[str, int], far: tuple[str, int]) -> int | None:
    """The user whose socket has these two ends."""
    wanted = {(_as_listed(near, mapped), _as_listed(far, mapped)) for mapped in (False, True)}
    for table in _SOCKET_TABLES * 3:  # a table that changes while it is read can leave a row out
        with suppress(OSError), table.open() as rows:
            for row in map(str.split, rows):
                if (row[1], row[2]) in wanted and row[9] != "0":  # a closed socket has no inode, or user
                    return int(row[7])
    return None


def _as_listed(end: tuple[str, int], mapped: bool) -> str:
    """`mapped` is for an IPv4 address on an IPv6 socket."""
    packed = ip_address(end[0]).packed
    if mapped and len(packed) == 4:
        packed = ip_address(f"::ffff:{end[0]}").packed
    return "".join(f"{word:08X}" for word in memoryview(packed).cast("I")) + f":{end[1]:04X}"
