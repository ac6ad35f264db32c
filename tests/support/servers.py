"""MinIO and moto on loopback."""

import base64
import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import boto3
from botocore.config import Config

from . import tools

ACCESS_KEY, SECRET_KEY, KMS_KEY = "test-access-key", "test-secret-key", "test-key"


def aws_environment(endpoint):
    """Variables that keep every AWS call on loopback, whatever the machine's own configuration."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def isolate_aws(endpoint="http://127.0.0.1:1"):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(aws_environment(endpoint))


def client(service, endpoint, **arguments):
    keys = {"aws_access_key_id": ACCESS_KEY, "aws_secret_access_key": SECRET_KEY}
    config = Config(max_pool_connections=32, retries={"total_max_attempts": 5})
    return boto3.client(service, "us-east-1", endpoint_url=endpoint, config=config, **keys | arguments)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=60, what="the condition"):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def serving(command, port, log=None, **variables):
    """Runs a program until the block ends, which starts once the port is open."""
    with open(log, "w+") if log else tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(command, env=os.environ | variables, stdout=output, stderr=output)

        def is_listening():
            if process.poll() is not None:
                output.seek(0)
                raise RuntimeError(f"{command[0]} ended: {output.read()[-3000:]}")
            return is_open(port)

        try:
            wait_for(is_listening, 120, f"{command[0]} to listen")
            yield process
        finally:
            process.kill()
            process.wait()


@contextlib.contextmanager
def minio(certificates=None):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        command = [tools.minio(), "server", f"{folder}/data", "--address", f"127.0.0.1:{port}", "--quiet"]
        command += ["--certs-dir", certificates or f"{folder}/certs"]
        variables = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(32)).decode()}",
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        with serving(command, port, **variables):
            endpoint = f"{'https' if certificates else 'http'}://127.0.0.1:{port}"
            s3 = client("s3", endpoint, verify=certificates and str(Path(certificates, "public.crt")))

            def is_ready():
                with contextlib.suppress(Exception):
                    return s3.list_buckets()

            wait_for(is_ready, what="MinIO")
            yield endpoint


@contextlib.contextmanager
def moto():
    port = free_port()
    with serving([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port):
        yield f"http://127.0.0.1:{port}"


class Bucket:
    """A new bucket, read with boto3 and never with the code under test."""

    def __init__(self, endpoint, **arguments):
        self.endpoint, self.name = endpoint, f"test-{uuid.uuid4().hex[:12]}"
        self.s3 = client("s3", endpoint, **arguments)
        self.s3.create_bucket(Bucket=self.name)

    def keys(self, prefix=""):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def get(self, key):
        return self.s3.get_object(Bucket=self.name, Key=key)["Body"].read()

    def head(self, key):
        return self.s3.head_object(Bucket=self.name, Key=key)

    def put(self, key, body, **arguments):
        return self.s3.put_object(Bucket=self.name, Key=key, Body=body, **arguments)

    def objects(self, prefix=""):
        return {key: self.get(key) for key in self.keys(prefix)}

    def download(self, folder, prefix=""):
        for key, body in self.objects(prefix).items():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(body)
        return folder
