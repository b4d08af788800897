# docs/operations/install.md explains these, and values.schema.json checks them.

# Each team has a namespace, and accounts that may act only there. Only `namespace` is required.
teams: []
#  - namespace: sales
#    createNamespace: true
#    # Whom Airflow's workers and triggerers act as. Default: a new account `airflow` in the namespace.
#    airflow:
#      subjects: [{kind: ServiceAccount, name: airflow-worker, namespace: airflow}]
#    # The account of the team's Spark drivers.
#    driver:
#      name: spark-driver
#      annotations: {}
#    # Whom Airflow's API server acts as. Default: a new account `airflow-viewer` in the namespace.
#    pages:
#      enabled: true
#      actions: false
#      subjects: [{kind: ServiceAccount, name: airflow-api-server, namespace: airflow}]
#    # The ClusterQueues of a cohort lend each other the quota that they don't use.
#    cohort: company
#    queues:
#      - name: main
#        # Default: <namespace>-<name>. Without `quotas`, it must be named and must exist.
#        clusterQueue: sales-main
#        queueingStrategy: BestEffortFIFO
#        preemption: {withinClusterQueue: LowerPriority}
#        # One for each flavor, in the order in which Kueue tries them.
#        quotas:
#          - flavor: default-flavor
#            nominal: {cpu: 32, memory: 128Gi}
#            borrowingLimit: {cpu: 16}
#            lendingLimit: {cpu: 24}

# The ResourceFlavors to create. Each may have nodeLabels, nodeTaints, tolerations and topologyName.
flavors:
  - name: default-flavor

# The WorkloadPriorityClasses to create.
priorityClasses:
  - name: urgent
    value: 1000
    description: Preempts other jobs in its queue.
  - name: spare
    value: -1000
    description: Runs on idle quota and gives it up first. Suits executors added by dynamic allocation.

# v1beta1 for Kueue before 0.15.
kueueApiVersion: v1beta2

# For the controller and the sweep. Build it from deploy/Dockerfile.
image:
  repository: airflow-kueue
  # Default: the chart's appVersion.
  tag: ""
  pullSecrets: []

# Manages the teams' runs while Airflow is down, and serves metrics.
controller:
  enabled: false
  # Copies need no leader: any number can manage the same run.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

# Deletes what finished and abandoned runs have left.
sweep:
  enabled: false
  schedule: "17 * * * *"
  finishedFor: 1d
  abandonedFor: 1h
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

monitoring:
  # A PodMonitor and a PrometheusRule, which need the Prometheus operator.
  prometheusOperator: false
  # The labels by which your Prometheus selects them.
  labels: {}
  # A ConfigMap with the dashboard, labelled for Grafana's sidecar.
  grafanaDashboard: false
