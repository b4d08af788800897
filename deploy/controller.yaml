# Optional. It manages the runs in the namespace `spark` while Airflow is down or a run has no
# sensor, and serves metrics. Apply rbac.yaml first: the controller uses its roles. Build the image
# from deploy/Dockerfile.
# `make manifests` generates this file.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: airflow-kueue-controller
  namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: airflow-kueue-controller-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: airflow-kueue
subjects:
  - kind: ServiceAccount
    name: airflow-kueue-controller
    namespace: spark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: airflow-kueue-controller
  namespace: spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: airflow-kueue
subjects:
  - kind: ServiceAccount
    name: airflow-kueue-controller
    namespace: spark
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: airflow-kueue-controller
  # Kueue would queue this pod too if the namespace had a LocalQueue named `default`, or with
  # manageJobsWithoutQueueName. In that case run it in another namespace.
  namespace: spark
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: airflow-kueue-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: airflow-kueue-controller
    spec:
      serviceAccountName: airflow-kueue-controller
      restartPolicy: Always
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: tmp
          emptyDir: {}
      containers:
        - name: controller
          image: airflow-kueue:0.1.0
          args:
            - controller
            - --listen=:8080
            - --namespace=spark
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
