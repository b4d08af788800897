"""Translates a Spark job to roles, doing what `spark-submit` does in cluster mode."""
