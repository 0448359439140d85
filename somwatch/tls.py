"""The TLS context of every outgoing connection."""

import ssl
from pathlib import Path


def create_client_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Create a context that verifies the server's chain, validity period and host name.

    Without `ca_file`, it trusts the system's CAs, or those in SSL_CERT_FILE and SSL_CERT_DIR.
    """
    context = ssl.create_default_context(cafile=ca_file)
    # Strict RFC 5280 checks reject a CA without the keyUsage extension, which `openssl req -x509`
    # omits by default. curl and Mosquitto do not enable these checks.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
