import base64
import json
import ssl
import tempfile

import certifi
from kubernetes.config import kube_config

from airflow_provider_kueue.kube.credentials import ClusterConfig, Keyring


def test_loading_leaves_no_file_behind_and_none_for_the_client_to_hand_out(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    authority = ssl.DER_cert_to_PEM_cert(
        ssl.create_default_context(cafile=certifi.where()).get_ca_certs(True)[0]
    )
    cluster = {
        "server": "https://127.0.0.1:1",
        "certificate-authority-data": base64.b64encode(authority.encode()).decode(),
    }
    document = {
        "clusters": [{"name": "one", "cluster": cluster}],
        "users": [{"name": "one", "user": {"token": "s3cret"}}],
        "contexts": [{"name": "one", "context": {"cluster": "one", "user": "one"}}],
        "current-context": "one",
    }
    config = ClusterConfig(kubeconfig=json.dumps(document))

    credentials = Keyring(config).load()

    assert (credentials.authorization, len(credentials.tls.get_ca_certs())) == ("Bearer s3cret", 1)
    assert "s3cret" not in f"{config} {credentials}"
    assert list(tmp_path.iterdir()) == []
    assert not [path for path in kube_config._temp_files.values() if str(tmp_path) in path]
