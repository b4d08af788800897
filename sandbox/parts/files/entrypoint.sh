#!/bin/bash
# Behaves as the entrypoint of the apache/spark images does: `driver`, `executor`, or any command.
set -eo pipefail

# The JVM and Hadoop need a name for the user, and a pod may run as any UID.
name_the_user() {
  getent passwd "$(id -u)" >/dev/null && return
  local accounts
  accounts=$(mktemp -d)
  echo "spark:x:$(id -u):$(id -g):spark:$SPARK_HOME:/bin/false" >"$accounts/passwd"
  echo "spark:x:$(id -g):" >"$accounts/group"
  export LD_PRELOAD=libnss_wrapper.so
  export NSS_WRAPPER_PASSWD=$accounts/passwd NSS_WRAPPER_GROUP=$accounts/group
}

run_driver() {
  exec tini -s -- "$SPARK_HOME/bin/spark-submit" \
    --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" --deploy-mode client "$@"
}

run_executor() {
  local options=() index name classpath
  for index in $(compgen -e SPARK_JAVA_OPT_ | sed 's/.*_//' | sort -n); do
    name=SPARK_JAVA_OPT_$index
    options+=("${!name}")
  done
  classpath="${SPARK_CONF_DIR:-$SPARK_HOME/conf}${HADOOP_CONF_DIR:+:$HADOOP_CONF_DIR}"
  classpath+="${SPARK_CLASSPATH:+:$SPARK_CLASSPATH}:$SPARK_HOME/jars/*"
  classpath+="${SPARK_EXTRA_CLASSPATH:+:$SPARK_EXTRA_CLASSPATH}"
  classpath+="${SPARK_DIST_CLASSPATH:+:$SPARK_DIST_CLASSPATH}:$PWD"
  exec tini -s -- "$JAVA_HOME/bin/java" "${options[@]}" \
    "-Xms$SPARK_EXECUTOR_MEMORY" "-Xmx$SPARK_EXECUTOR_MEMORY" -cp "$classpath" \
    org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
    --driver-url "$SPARK_DRIVER_URL" \
    --executor-id "$SPARK_EXECUTOR_ID" \
    --cores "$SPARK_EXECUTOR_CORES" \
    --app-id "$SPARK_APPLICATION_ID" \
    --hostname "$SPARK_EXECUTOR_POD_IP" \
    --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID" \
    --podName "$SPARK_EXECUTOR_POD_NAME"
}

case "$1" in
  driver) name_the_user; run_driver "${@:2}" ;;
  executor) name_the_user; run_executor ;;
  *) exec "$@" ;;
esac
