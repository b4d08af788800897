"""Command lines of etcd and Kubernetes' control plane."""

from sandbox import network
from sandbox.parts import Parts
from sandbox.state import State

ETCD_URL = "http://127.0.0.1:2379"
UNTHROTTLED_CLIENT = ["--kube-api-qps=1000", "--kube-api-burst=2000"]


def etcd(parts: Parts) -> list[str]:
    return [
        str(parts.node_tools / "usr/bin/etcd"),
        "--data-dir=/var/lib/etcd",
        f"--listen-client-urls={ETCD_URL}",
        f"--advertise-client-urls={ETCD_URL}",
        "--listen-peer-urls=http://127.0.0.1:2380",
        "--unsafe-no-fsync",
        # An API server that is restarted every few minutes never compacts, and etcd would fill up.
        "--auto-compaction-retention=10m",
        "--logger=zap",
        "--log-level=warn",
    ]


def api_server(state: State, parts: Parts) -> list[str]:
    config, addresses = state.config, state.read_options().addresses
    return [
        str(parts.kubernetes / "bin/kube-apiserver"),
        f"--etcd-servers={ETCD_URL}",
        f"--secure-port={network.API_PORT}",
        f"--advertise-address={addresses.node}",
        f"--service-cluster-ip-range={addresses.service_range}",
        f"--tls-cert-file={config}/server.crt",
        f"--tls-private-key-file={config}/server.key",
        f"--client-ca-file={config}/ca.crt",
        f"--token-auth-file={config}/tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={config}/service-accounts.key",
        f"--service-account-signing-key-file={config}/service-accounts.key",
        "--kubelet-preferred-address-types=InternalIP",
        f"--kubelet-certificate-authority={config}/ca.crt",
        f"--kubelet-client-certificate={config}/kubelet-client.crt",
        f"--kubelet-client-key={config}/kubelet-client.key",
        f"--proxy-client-cert-file={config}/front-proxy.crt",
        f"--proxy-client-key-file={config}/front-proxy.key",
        f"--requestheader-client-ca-file={config}/front-proxy-ca.crt",
        "--requestheader-allowed-names=front-proxy",
        "--requestheader-username-headers=X-Remote-User",
        "--requestheader-group-headers=X-Remote-Group",
        "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        # Open watches would otherwise hold a shutdown for a minute.
        "--shutdown-watch-termination-grace-period=1s",
    ]


def controller_manager(state: State, parts: Parts) -> list[str]:
    return [
        str(parts.kubernetes / "bin/kube-controller-manager"),
        *_sole_instance(state),
        f"--service-account-private-key-file={state.config}/service-accounts.key",
        f"--root-ca-file={state.config}/ca.crt",
        "--flex-volume-plugin-dir=/var/lib/volume-plugins",
        # A busy machine can miss heartbeats, which must not cost its pods their readiness.
        "--node-monitor-grace-period=10m",
    ]


def scheduler(state: State, parts: Parts) -> list[str]:
    return [str(parts.kubernetes / "bin/kube-scheduler"), *_sole_instance(state)]


def _sole_instance(state: State) -> list[str]:
    kubeconfig = f"--kubeconfig={state.inside_kubeconfig}"
    return [kubeconfig, "--leader-elect=false", "--secure-port=0", *UNTHROTTLED_CLIENT]
