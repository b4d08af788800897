package sandbox;

import org.apache.spark.sql.SparkSession;

/** Adds the squares of 1 to n on the executors, and prints one line. */
public final class SumOfSquares {
  private SumOfSquares() {}

  public static void main(String[] args) {
    if (args.length != 1) {
      throw new IllegalArgumentException("usage: SumOfSquares N");
    }
    long n = Long.parseLong(args[0]);
    SparkSession spark = SparkSession.builder().appName("SumOfSquares").getOrCreate();
    try {
      long sum =
          spark
              .sparkContext()
              .range(1, n + 1, 1, 4)
              .toJavaRDD()
              .map(value -> Math.multiplyExact((Long) value, (Long) value))
              .fold(0L, Math::addExact);
      System.out.println("Sum of squares up to " + n + " is " + sum);
    } finally {
      spark.stop();
    }
  }
}
