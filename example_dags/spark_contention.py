"""Three PySpark jobs are submitted at once. Kueue admits each when its queue has room for it.

With quota for one job they take turns, and those that wait hold neither a worker nor a node.
`make demo` runs this DAG. It needs deploy/rbac.yaml, a LocalQueue, and a `kubernetes_default`
connection to their namespace.
"""

from airflow.sdk import DAG

from airflow_provider_kueue import KueueSparkDriverOperator

# Counts the numbers below a limit that pass a test, and notes which hosts did the work.
APPLICATION = """
import math, socket, sys
from pyspark import SparkContext

TESTS = {
    "primes": lambda n: n > 1 and all(n % d for d in range(2, math.isqrt(n) + 1)),
    "palindromes": lambda n: str(n) == str(n)[::-1],
    "squares": lambda n: math.isqrt(n) ** 2 == n,
}
kind, limit = sys.argv[1], int(sys.argv[2])

spark = SparkContext()
matches = spark.range(1, limit, numSlices=2).filter(TESTS[kind])
by_host = matches.map(lambda _: socket.gethostname()).countByValue()
print(f"Result: {sum(by_host.values())} {kind} below {limit}, counted on {', '.join(by_host)}")
spark.stop()
"""

with DAG("spark_contention", params={"image": "apache/spark:4.0.1", "queue": "analytics"}):
    for kind in ("primes", "palindromes", "squares"):
        KueueSparkDriverOperator(
            task_id=kind,
            queue_name="{{ params.queue }}",
            image="{{ params.image }}",
            application_code=APPLICATION,
            application_args=[kind, 100_000],
            driver={"cores": 1, "memory": "512m", "service_account": "spark-driver"},
            executor={"instances": 1, "cores": 1, "memory": "512m"},
        )
