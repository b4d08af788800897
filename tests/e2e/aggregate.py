"""A Spark job that aggregates for some seconds. Its first task holds an array of so many MiB."""

import sys
import time

from pyspark.sql import SparkSession, functions

mebibytes, seconds = map(int, sys.argv[1:])
spark = SparkSession.builder.config("spark.sql.shuffle.partitions", 4).getOrCreate()
spark.sparkContext.setLogLevel("WARN")

array = functions.sequence("id", functions.col("id") + mebibytes * 2**20 // 8)
print("largest", spark.range(1, numPartitions=1).select(functions.array_max(array)).first()[0])

key = functions.sha2((functions.col("id") % 50_000).cast("string"), 256)
ends_at = time.monotonic() + seconds
while time.monotonic() < ends_at:
    print("groups", spark.range(1_000_000, numPartitions=4).groupBy(key).count().count())
spark.stop()
