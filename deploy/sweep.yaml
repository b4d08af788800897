# Optional. It deletes what finished and abandoned runs have left in the namespace `spark`. Apply
# rbac.yaml first: the sweep uses its roles. Build the image from deploy/Dockerfile.
# `make manifests` generates this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airflow-kueue-sweep
  namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airflow-kueue-sweep-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: airflow-kueue
subjects:
  - kind: ServiceAccount
    name: airflow-kueue-sweep
    namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airflow-kueue-sweep
  namespace: spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: airflow-kueue
subjects:
  - kind: ServiceAccount
    name: airflow-kueue-sweep
    namespace: spark
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: airflow-kueue-sweep
  namespace: spark
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next sweep is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        metadata:
          labels:
            app.kubernetes.io/name: airflow-kueue-sweep
        spec:
          serviceAccountName: airflow-kueue-sweep
          restartPolicy: Never
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          volumes:
            - name: tmp
              emptyDir: {}
          containers:
            - name: sweep
              image: airflow-kueue:0.1.0
              args:
                - sweep
                - --finished-for=1d
                - --abandoned-for=1h
                - --namespace=spark
              resources:
                limits:
                  memory: 1Gi
                requests:
                  cpu: 100m
                  memory: 256Mi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: tmp
                  mountPath: /tmp
