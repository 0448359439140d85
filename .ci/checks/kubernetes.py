"""Applies the manifests to a real API server, whose controller makes the pod. No node runs it."""

import json
import shutil
import uuid
from functools import cache
from pathlib import Path

import yaml
from files import parse_command
from tools import (
    free_port,
    from_conda_forge,
    listens,
    require,
    run,
    scratch_folder,
    serving,
    succeeds,
    until_exit,
    wait_for,
)

_OPERATOR = "monitoring.coreos.com"


def check_kubernetes(deploy: Path) -> None:
    namespace = uuid.uuid4().hex
    kubectl = [*_cluster(), f"--namespace={namespace}"]

    def get(kind: str, labels: dict[str, str] | None = None) -> list[dict]:
        selector = ",".join(map("=".join, (labels or {}).items()))
        return json.loads(run(*kubectl, "get", kind, "-o=json", f"--selector={selector}"))["items"]

    def refusals() -> list[str]:
        return [event["message"] for event in get("events") if event["reason"] == "FailedCreate"]

    _check_rules(deploy)
    run(*kubectl, "create", "namespace", namespace)
    run(*kubectl, "label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    run(*kubectl, "create", "serviceaccount", "default")
    run(*kubectl, "apply", "--validate=strict", "--kustomize", deploy / "kubernetes")
    wait_for(lambda: get("pods") or refusals(), "the pod")
    require(get("pods"), "\n".join(refusals()))

    (monitor,) = (each["spec"] for each in get("servicemonitors"))
    services = get("services", monitor["selector"]["matchLabels"])
    require(services, "The monitor selects no service")
    pods = get("pods", services[0]["spec"]["selector"])
    require(pods, "The service selects no pod")
    container = pods[0]["spec"]["containers"][0]
    targets = {port["name"]: port["targetPort"] for port in services[0]["spec"]["ports"]}
    served = {port["name"] for port in container["ports"]}
    scraped = {targets.get(endpoint["port"]) for endpoint in monitor["endpoints"]}
    require(scraped <= served, "The monitor's port is not served")
    parse_command(container["args"])


def _check_rules(deploy: Path) -> None:
    def wrapped(folder: Path) -> dict:
        return yaml.safe_load((folder / "kubernetes/prometheusrule.yaml").read_text())["spec"]

    source = yaml.safe_load((deploy / "prometheus/rules.yml").read_text())
    stale = "prometheusrule.yaml is out of date. Run deploy/kubernetes/wrap-rules."
    require(wrapped(deploy) == source, stale)
    copy = shutil.copytree(deploy, scratch_folder() / "deploy")
    run(copy / "kubernetes/wrap-rules")
    require(wrapped(copy) == source, "wrap-rules changes the rules")


@cache
def _cluster() -> list:
    """The kubectl command of a control plane on loopback."""
    programs = from_conda_forge("etcd", "kubernetes-server", "kubernetes-client") / "bin"
    folder, token = scratch_folder(), uuid.uuid4().hex
    key, tokens, config = folder / "key.pem", folder / "tokens.csv", folder / "kubeconfig"
    run("openssl", "genrsa", "-out", key, 2048)
    tokens.write_text(f"{token},admin,admin,system:masters\n")

    def start(program: str, is_up, **flags: object) -> None:
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        until_exit.enter_context(serving([programs / program, *words], is_up))

    etcd_port = free_port()
    etcd = f"http://127.0.0.1:{etcd_port}"
    start(
        "etcd",
        lambda: listens(etcd_port),
        data_dir=folder / "etcd",
        listen_client_urls=etcd,
        advertise_client_urls=etcd,
        listen_peer_urls=f"http://127.0.0.1:{free_port()}",
    )

    port = free_port()
    kubectl = [programs / "kubectl", f"--kubeconfig={config}", f"--cache-dir={folder / 'cache'}"]
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    login = {
        "clusters": [{"name": "ci", "cluster": server}],
        "users": [{"name": "ci", "user": {"token": token}}],
        "contexts": [{"name": "ci", "context": {"cluster": "ci", "user": "ci"}}],
        "current-context": "ci",
    }
    config.write_text(yaml.safe_dump(login))
    start(
        "kube-apiserver",
        lambda: listens(port) and succeeds(*kubectl, "get", "--raw=/readyz"),
        bind_address="127.0.0.1",
        advertise_address="127.0.0.1",
        endpoint_reconciler_type="none",  # which would refuse a loopback address
        secure_port=port,
        cert_dir=folder,
        etcd_servers=etcd,
        token_auth_file=tokens,
        authorization_mode="RBAC",
        service_account_issuer="https://127.0.0.1",
        service_account_key_file=key,
        service_account_signing_key_file=key,
    )
    start(
        "kube-controller-manager",
        lambda: True,
        kubeconfig=config,
        controllers="statefulset",
        leader_elect="false",
        secure_port=0,
    )
    for kind in ("ServiceMonitor", "PrometheusRule"):
        run(*kubectl, "apply", "--filename=-", input=json.dumps(_definition(kind)))
        wait_for(lambda kind=kind: succeeds(*kubectl, "get", kind), kind)
    return kubectl


def _definition(kind: str) -> dict:
    """In place of the Prometheus Operator's own, with no schema."""
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{_OPERATOR}"},
        "spec": {
            "group": _OPERATOR,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
