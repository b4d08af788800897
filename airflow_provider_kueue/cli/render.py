"""Print the objects that a run would create. It needs no cluster."""

import argparse
import json
import sys

import yaml

from airflow_provider_kueue.cli import jobs
from airflow_provider_kueue.kube.names import unique_name
from airflow_provider_kueue.kube.objects import Json
from airflow_provider_kueue.lifecycle import manifests


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", choices=("yaml", "json"), default="yaml")
    jobs.add_job_arguments(parser)


def main(args: argparse.Namespace) -> int:
    spec = jobs.build_spec(args, name_run=unique_name, default_namespace=lambda: "default")
    items = [_redacted(item) for item in manifests.render(spec)]
    for warning in spec.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    text = json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2)
    if args.output == "yaml":
        # By way of JSON, so that parts which objects share are written out and not as aliases.
        text = yaml.safe_dump(json.loads(text), sort_keys=False, width=1000).rstrip("\n")
    print(text)
    return 0


def _redacted(item: Json) -> Json:
    if item["kind"] != "Secret":
        return item
    keys = [*item.get("data", ()), *item.get("stringData", ())]
    shown = {key: value for key, value in item.items() if key != "data"}
    return shown | {"stringData": dict.fromkeys(keys, "***")}
