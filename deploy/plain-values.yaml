# The values from which `make manifests` generates the plain manifests in this folder.
teams:
  - namespace: spark
    pages:
      actions: true
    queues:
      - name: analytics
        clusterQueue: analytics
        quotas:
          - flavor: default-flavor
            nominal: {cpu: 32, memory: 128Gi}
controller:
  enabled: true
sweep:
  enabled: true
