"""Who may talk to the daemon: its address, tokens and certificate."""

import hmac
import ssl
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal

from somwatch.errors import InputError
from somwatch.settings.secret import Secret
from somwatch.settings.service import ServeSettings, TlsSettings, split_address

Role = Literal["read", "ingest", "admin"]


@dataclass(frozen=True)
class Access:
    tokens: dict[Role, bytes] = field(repr=False)
    only_local: bool
    """Nothing but the loopback address keeps strangers out."""

    def roles_of(self, token: str) -> set[Role]:
        given = token.encode(errors="replace")
        return {role for role, known in self.tokens.items() if hmac.compare_digest(given, known)}


def build_access(settings: ServeSettings) -> Access:
    given = settings.tokens
    secrets: dict[Role, Secret | None] = {
        "read": given.read,
        "ingest": given.ingest,
        "admin": given.admin,
    }
    tokens = {role: secret.reveal().encode() for role, secret in secrets.items() if secret}
    loopback = is_loopback(split_address(settings.listen)[0])
    if not (loopback or tokens or settings.allow_unauthenticated):
        raise InputError(
            f"{settings.listen} can be reached from other hosts, and no token is set. Set "
            "`serve.tokens` in the config, or pass --allow-unauthenticated on a trusted network."
        )
    return Access(tokens, only_local=loopback and not tokens)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def load_certificate(settings: TlsSettings, into: ssl.SSLContext | None = None) -> ssl.SSLContext:
    context = into or ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(
            f"{settings.cert_file} and {settings.key_file} cannot be used for TLS: "
            f"{error.strerror}. Give a PEM certificate and its key, without a passphrase."
        ) from None
    return context
