"""Everything that a config asks for, built and checked before any of it takes effect."""

import ssl
from dataclasses import dataclass

from somwatch.lifecycle.catalog import Catalog, build_catalog
from somwatch.service.access import Access, build_access, load_certificate
from somwatch.service.decoders.line_protocol import LineProtocol
from somwatch.service.live.links import Feed, build_feeds
from somwatch.settings.config import Config


@dataclass(frozen=True)
class Plan:
    access: Access
    tls: ssl.SSLContext | None
    feeds: dict[str, Feed]
    line_protocol: LineProtocol
    catalog: Catalog

    @property
    def partitioned(self) -> bool:
        return any(feed.source.partitioned for feed in self.feeds.values())


def build_plan(config: Config, previous: Catalog | None = None) -> Plan:
    """Raises InputError for all but a bad model file, which is in the catalog's `failures`."""
    serve = config.serve
    return Plan(
        build_access(serve),
        load_certificate(serve.tls) if serve.tls else None,
        build_feeds(config.sources),
        LineProtocol(serve.line_protocol),
        build_catalog(config, previous),
    )
