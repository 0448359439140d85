"""TLS toward a server. Its certificate and name are always checked."""

import ssl

from somwatch.errors import InputError
from somwatch.settings.sources import ClientTlsSettings
from somwatch.tls import create_client_context


def client_context(settings: ClientTlsSettings | None) -> ssl.SSLContext:
    tls = settings or ClientTlsSettings()
    try:
        context = create_client_context(tls.ca_file)
    except OSError as error:
        raise InputError(f"{tls.ca_file} cannot be read as PEM: {error.strerror}.") from None
    if tls.cert_file:
        try:
            # Without a password, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
        except OSError as error:
            raise InputError(
                f"{tls.cert_file} and its key cannot be read: {error.strerror}. "
                "Give a matching pair, as PEM without a passphrase."
            ) from None
    return context
