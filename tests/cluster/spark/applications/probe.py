"""Reports what reached the driver and an executor, and asks for more executors than it has."""

import hashlib
import json
import os
import sys

from pyspark import SparkConf, SparkContext


def fingerprint(text):
    """The log is searched for credentials, so values are reported as hashes."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def on_executor(_):
    import shipped

    with open(f"/proc/{executor_pid()}/cmdline", encoding="utf-8") as file:  # noqa: PTH123
        options = dict(word.split("=", 1) for word in file.read().split("\0") if "=" in word)
    return {
        "executor module": shipped.TEXT,
        "executor variable": os.environ["NOTE"],
        "executor secret variable": os.environ["DB_PASSWORD"],
        "executor option": options["-Dcost"],
        "executor secret option": options["-Ddb.password"],
    }


def executor_pid():
    """A Python worker is the child of a daemon, which is the child of the executor."""
    with open(f"/proc/{os.getppid()}/stat") as file:  # noqa: PTH123
        return file.read().split()[3]


context = SparkContext(conf=SparkConf().set("spark.executor.instances", "2"))
seen = {
    "argument": sys.argv[1],
    "secret argument": sys.argv[3],
    "setting": context.getConf().get("spark.note"),
    "padded setting": context.getConf().get("spark.separator"),
    "secret setting": context.getConf().get("spark.hadoop.fs.s3a.secret.key"),
    "variable": os.environ["NOTE"],
    "secret variable": os.environ["DB_PASSWORD"],
    **context.parallelize([0], 1).map(on_executor).collect()[0],
}
print("SEEN", json.dumps({name: fingerprint(text) for name, text in seen.items()}))
print("APPLICATION", context.applicationId)
context.stop()
