# MinIO, a Flink cluster with Beam's Python workers, and pipelines/first.py as a job on it.
#
#   docker compose up example
#
# Flink's console is then at http://127.0.0.1:8081, and MinIO's at http://127.0.0.1:9001.
name: beam-s3sink

x-aws: &aws
  AWS_ENDPOINT_URL: http://s3:9000
  AWS_ACCESS_KEY_ID: &user example
  AWS_SECRET_ACCESS_KEY: &password example-password
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-flink: &flink
  image: flink:2.0.1-java17
  environment:
    FLINK_PROPERTIES: |
      jobmanager.rpc.address: jobmanager
      taskmanager.numberOfTaskSlots: 2
      taskmanager.memory.process.size: 3g
      execution.checkpointing.dir: file:///shared/checkpoints
      restart-strategy.type: fixed-delay
      restart-strategy.fixed-delay.attempts: 10
  volumes: ["shared:/shared"]

x-python: &python
  build:
    context: .
    dockerfile_inline: |
      FROM apache/beam_python3.11_sdk:2.79.0
      COPY pyproject.toml setup.py README.md /project/
      COPY beam_s3sink /project/beam_s3sink
      COPY pipelines /project/pipelines
      RUN pip install /project
  environment: *aws

services:
  s3:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    command: server /data --console-address :9001
    environment:
      MINIO_ROOT_USER: *user
      MINIO_ROOT_PASSWORD: *password
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      retries: 30

  # Makes the bucket, and lets Flink's own user write checkpoints.
  prepare:
    <<: *python
    entrypoint:
      - python
      - -c
      - |
        import os, boto3
        os.chmod("/shared", 0o777)
        s3 = boto3.client("s3")
        s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="example")
    volumes: ["shared:/shared"]
    depends_on:
      s3: {condition: service_healthy}

  jobmanager:
    <<: *flink
    command: jobmanager
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      prepare: {condition: service_completed_successfully}

  taskmanager:
    <<: *flink
    command: taskmanager
    depends_on: [jobmanager]

  # A worker calls its task manager back on localhost, so the two share a network.
  workers:
    <<: *python
    command: [--worker_pool]
    network_mode: service:taskmanager

  jobserver:
    image: apache/beam_flink2.0_job_server:2.79.0
    command: [--flink-master=jobmanager:8081, --job-host=jobserver, --artifacts-dir=/shared/artifacts]
    volumes: ["shared:/shared"]
    depends_on: [jobmanager]

  example:
    <<: *python
    entrypoint: [python, /project/pipelines/first.py]
    command:
      - s3://example/events
      - --runner=FlinkRunner
      - --flink_version=2.0
      - --job_endpoint=jobserver:8099
      - --environment_type=EXTERNAL
      - --environment_config=localhost:50000
      - --sdk_location=container
      - --parallelism=2
    depends_on: [jobserver, workers]

volumes:
  shared:
