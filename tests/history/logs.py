"""Excerpts of what real drivers printed, with most frames and Spark's own lines left out."""

FRAME = "\tat org.apache.spark.scheduler.Task.run(Task.scala:147)"
SHUTDOWN = """\
26/12/29 15:05:18 INFO SparkContext: SparkContext is stopping with exitCode 0.
26/12/29 15:05:18 WARN ExecutorPodsWatchSnapshotSource: Kubernetes client has been closed.
26/12/29 15:05:18 INFO MemoryStore: MemoryStore cleared"""
NEXT_JOB = "26/12/29 15:06:39 INFO SparkContext: Starting job: parquet at main.py:9"
_START = """\
Traceback (most recent call last):
  File "/opt/spark/run/main.py", line 3, in <module>
    run()"""


def python(exception, source="run()"):
    return f"{_START.replace('run()', source)}\n{exception}"


def py4j(error, *causes):
    lines = [
        _START,
        '  File "/opt/spark/python/lib/py4j-0.10.9.9-src.zip/py4j/protocol.py", line 327, in get',
        "26/12/29 15:06:13 INFO BasicExecutorFeatureStep: Decommissioning not enabled",
        "py4j.protocol.Py4JJavaError: An error occurred while calling o64.collectToPython.",
        f": {error}",
        FRAME,
        *(f"Caused by: {cause}\n{FRAME}\n\t... 1 more" for cause in causes),
    ]
    return "\n".join([*lines, ""])


def lost_task(error, executor="1"):
    return py4j(
        "org.apache.spark.SparkException: Job aborted due to stage failure: Task 0 in stage 0.0 "
        "failed 1 times, most recent failure: Lost task 0.0 in stage 0.0 (TID 0) "
        f"(10.244.0.6 executor {executor}): {error}\n{FRAME}\n\nDriver stacktrace:"
    )


def lost_executor(reason):
    failure = "ExecutorLostFailure (executor 1 exited caused by one of the running tasks)"
    return lost_task(f"{failure} Reason: {reason}")


def udf(exception):
    return python(f"""\
pyspark.errors.exceptions.captured.PythonException: An exception was thrown from the Python worker:
Traceback (most recent call last):
  File "/opt/spark/run/main.py", line 6, in work
{exception}""")


def udf_of_spark_3(exception):
    return python(f"""\
pyspark.errors.exceptions.captured.PythonException:\x20
  An exception was thrown from the Python worker. Please see the stack trace below.
Traceback (most recent call last):
  File "/opt/spark/run/main.py", line 5, in work
{exception}
""")


HEAP = "java.lang.OutOfMemoryError: Java heap space"
DIRECT_MEMORY = (
    "java.lang.OutOfMemoryError: Cannot reserve 943718400 bytes of direct buffer memory "
    "(allocated: 648147, limit: 608174080)"
)
SPILL = (
    "org.apache.spark.memory.SparkOutOfMemoryError: [SPILL_OUT_OF_MEMORY] Error while calling "
    "spill() on org.apache.spark.util.collection.unsafe.sort.UnsafeExternalSorter@61041ea8 : "
    "No space left on device SQLSTATE: 82003"
)
WORKER_CRASH = "org.apache.spark.SparkException: Python worker exited unexpectedly (crashed)"
RESULTS = (
    "org.apache.spark.SparkException: Job aborted due to stage failure: Exception while getting "
    "task result: java.lang.IllegalStateException: unread block data"
)
NO_S3A = "java.lang.ClassNotFoundException: Class org.apache.hadoop.fs.s3a.S3AFileSystem not found"
NO_SOURCE = (
    "org.apache.spark.SparkClassNotFoundException: [DATA_SOURCE_NOT_FOUND] Failed to find the "
    "data source: nope. Make sure the provider name is correct"
)
S3_DENIED = (
    "java.nio.file.AccessDeniedException: s3a://lake/denied: getFileStatus on s3a://lake/denied: "
    "com.amazonaws.services.s3.model.AmazonS3Exception: Forbidden (Service: Amazon S3; "
    "Status Code: 403; Error Code: 403 Forbidden"
)
MKDIRS = "java.io.IOException: Mkdirs failed to create file:/usr/denied/_temporary (exists=false)"
OOM_KILLED = """
The executor with id 1 exited with exit code 137(SIGKILL, possible container OOM).

The API gave the following container statuses:

\t container name: spark-kubernetes-executor
\t exit code: 137
\t termination reason: OOMKilled"""
TOO_MANY_FAILURES = (
    "26/12/29 15:04:35 ERROR ExecutorPodsLifecycleManager: Max number of executor failures (3) "
    "reached\n" + py4j("java.lang.IllegalStateException: Spark context stopped while waiting")
)
RDD = lost_task("""\
org.apache.spark.api.python.PythonException: Traceback (most recent call last):
  File "/opt/spark/python/lib/pyspark.zip/pyspark/util.py", line 158, in wrapper
    return f(*args, **kwargs)
  File "/opt/spark/run/main.py", line 4, in <lambda>
    spark.sparkContext.range(1).map(lambda n: {}[n]).collect()
KeyError: 0
""")
ANALYSIS = python("""\
pyspark.errors.exceptions.captured.AnalysisException: [UNRESOLVED_COLUMN] line 1 pos 7;
'Project ['nope]
+- OneRowRelation
""")
JAVA = f'Exception in thread "main" java.lang.NumberFormatException: For input "many"\n{FRAME}'
