"""Sources fetch readings from the plant's servers. A new kind is a module and a line below."""

from somwatch.errors import import_extra
from somwatch.service.sources.supervisor import Source, supervise
from somwatch.settings.sources import SourceSettings

__all__ = ["KINDS", "Source", "build_source", "supervise"]

KINDS = {  # the class in the module of that name, and the extra that it needs
    "mqtt": ("MqttSource", "mqtt"),
    "sparkplug": ("SparkplugSource", "mqtt"),
    "opcua": ("OpcUaSource", "opcua"),
    "prometheus": ("PrometheusSource", "all"),
    "kafka": ("KafkaSource", "kafka"),
}


def build_source(settings: SourceSettings) -> Source:
    """Check extras, secrets and certificates, and connect to nothing."""
    kind = str(settings.__struct_config__.tag)
    name, extra = KINDS[kind]
    source: Source = getattr(import_extra(f"{__name__}.{kind}", extra), name)(settings)
    return source
