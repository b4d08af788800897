# The `airflow-kueue` command without Airflow. From the project's root:
#   docker build -f deploy/Dockerfile -t airflow-kueue:0.1.0 .
FROM python:3.11-slim
WORKDIR /src
COPY pyproject.toml README.md LICENSE requirements-dev.txt ./
COPY airflow_provider_kueue airflow_provider_kueue
RUN pip install --no-cache-dir -c requirements-dev.txt \
    aiohttp fsspec javaproperties kubernetes prometheus-client pydantic pyyaml requests rich \
    tabulate typing-extensions
RUN pip install --no-cache-dir --no-deps .
USER 65532
ENTRYPOINT ["airflow-kueue"]
