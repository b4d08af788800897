"""A Spark job that keeps four tasks running until it is told to rest, and then to finish."""

import threading
import time
from pathlib import Path

from pyspark import SparkContext


def wait_for_cue(name):
    while not Path("/tmp", name).exists():
        time.sleep(0.2)


def keep_busy():
    context.setJobGroup("busy", "busy", interruptOnCancel=True)
    try:
        context.parallelize(range(4), 4).foreach(lambda _: time.sleep(900))
    except Exception as error:
        print("the busy job ended:", str(error).splitlines()[1][:200], flush=True)


context = SparkContext()
context.setLogLevel("WARN")
print(
    "application",
    context.applicationId,
    "asks for",
    context.getConf().get("spark.executor.instances"),
)
print("warm", context.parallelize(range(10), 1).sum(), flush=True)
busy = threading.Thread(target=keep_busy)
busy.start()
wait_for_cue("rest")
while busy.is_alive():
    context.cancelJobGroup("busy")
    busy.join(0.5)
wait_for_cue("finish")
print("sum", context.parallelize(range(101), 2).sum(), flush=True)
context.stop()
