"""Finishes three tasks. The fourth keeps 300 MiB in its Python worker until the driver is told."""

import threading
import time
from pathlib import Path

from pyspark import SparkContext


def keep_memory(_):
    kept = b"x" * (300 * 2**20)
    time.sleep(900)
    return len(kept)


context = SparkContext()
context.setLogLevel("WARN")
context.parallelize(range(3), 3).count()
threading.Thread(target=context.parallelize([0], 1).map(keep_memory).count, daemon=True).start()
while not Path("/tmp/end").exists():
    time.sleep(0.2)
context.stop()
