"""The Kueue page, the Usage page, and the Kueue tab of a task, in Airflow's UI."""

from urllib.parse import urlsplit

from airflow_provider_kueue.compat import conf

# Where Airflow is served, such as `/airflow` behind a proxy.
ROOT = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
PREFIX = "/kueue"
TAB_ROUTE = "kueue-run"
