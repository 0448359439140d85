"""The certificates of a signed or encrypted OPC UA connection."""

from collections.abc import Callable
from pathlib import Path

from asyncua import Client, ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives import serialization as keys

from somwatch.errors import InputError
from somwatch.settings.sources import OpcUaSecuritySettings


class Identity:
    """Reads its files at once, so that a bad one is found before anything connects."""

    def __init__(self, settings: OpcUaSecuritySettings) -> None:
        self._settings = settings
        self._own, self._server = (
            _load(path, x509.load_pem_x509_certificate, x509.load_der_x509_certificate)
            for path in (settings.cert_file, settings.server_cert_file)
        )
        self._key = _load(
            settings.key_file,
            lambda content: keys.load_pem_private_key(content, None),
            lambda content: keys.load_der_private_key(content, None),
        )
        if self._key.public_key() != self._own.public_key():
            raise InputError(f"{settings.key_file} is not the key of {settings.cert_file}.")
        self._uris = [
            uri
            for extension in self._own.extensions
            if isinstance(extension.value, x509.SubjectAlternativeName)
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier)
        ]
        if not self._uris:
            raise InputError(
                f"{settings.cert_file} names no application. "
                "Make one with subjectAltName=URI:urn:HOST:somwatch."
            )

    async def secure(self, client: Client) -> None:
        client.application_uri = self._uris[0]  # Servers refuse one that the certificate lacks.
        der = keys.Encoding.DER
        await client.set_security(
            getattr(security_policies, f"SecurityPolicy{self._settings.policy}"),
            self._own.public_bytes(der),
            self._key.private_bytes(der, keys.PrivateFormat.PKCS8, keys.NoEncryption()),
            server_certificate=self._server.public_bytes(der),
            mode=ua.MessageSecurityMode[self._settings.mode],
        )


def _load[Loaded](
    path: Path, pem: Callable[[bytes], Loaded], der: Callable[[bytes], Loaded]
) -> Loaded:
    try:
        content = path.read_bytes()
        return pem(content) if b"-----BEGIN" in content else der(content)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError, TypeError:
        raise InputError(
            f"{path} does not hold what its setting asks for, as PEM or DER without a passphrase."
        ) from None
