site_name: airflow-provider-kueue
site_description: Run Spark from Apache Airflow inside Kueue quota.
strict: true
theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another site.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - getting-started.md
  - Guides:
      - guides/spark.md
      - guides/sizing.md
      - guides/failures.md
      - guides/steps.md
      - guides/shared.md
      - guides/files.md
      - guides/defaults.md
      - guides/testing.md
      - guides/migration.md
      - guides/pods.md
      - guides/dags.md
      - guides/backfills.md
  - Reference:
      - reference/operators.md
      - reference/spark.md
      - reference/steps.md
      - reference/shared.md
      - reference/pods.md
      - reference/configuration.md
      - reference/command-line.md
      - reference/performance.md
      - reference/alternatives.md
  - Operations:
      - operations/install.md
      - operations/cluster.md
      - operations/monitoring.md
      - operations/metrics.md
      - operations/on-call.md
      - operations/usage.md
      - operations/troubleshooting.md
      - operations/failures.md
      - operations/controller.md
  - Development:
      - architecture.md
      - sandbox.md
