import contextlib
import os
import warnings
from pathlib import Path

import pytest

from beam_s3sink import retry

from .support import servers, tools
from .support.proxy import Proxy

servers.isolate_aws()

SAMPLES = Path(os.environ.get("BEAM_S3SINK_SAMPLES", tools.ROOT.parent / "shared" / "data"))
INSISTS = bool(os.environ.get("BEAM_S3SINK_REQUIRE_TOOLS"))


def need(fetch, what):
    """Returns a tool. Where it cannot be had, the test is skipped by name, or fails in CI."""
    try:
        return fetch()
    except tools.MissingToolError as error:
        (pytest.fail if INSISTS else pytest.skip)(f"needs {what}: {error}")


def sample(name):
    if not (SAMPLES / name).exists():
        pytest.skip(f"needs the public sample {name}; set BEAM_S3SINK_SAMPLES to its folder")
    return SAMPLES / name


@pytest.fixture(scope="session")
def moto_endpoint():
    with servers.moto() as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def s3_endpoint(request):
    with contextlib.ExitStack() as stack:
        try:
            endpoint = stack.enter_context(servers.minio())
        except tools.MissingToolError as error:
            if INSISTS:
                raise
            warnings.warn(f"S3 tests run against moto, not MinIO: {error}", stacklevel=1)
            endpoint = request.getfixturevalue("moto_endpoint")
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return servers.Bucket(s3_endpoint)


@pytest.fixture
def minio_bucket(bucket):
    """For what moto does not check: signatures, policies and encryption."""
    need(tools.minio, "MinIO")
    return bucket


@pytest.fixture
def proxy(bucket, monkeypatch):
    with Proxy(bucket.endpoint) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.endpoint)
        yield running


@pytest.fixture
def delays(monkeypatch):
    """Records the delays between retries, and skips them."""
    slept = []
    monkeypatch.setattr(retry, "sleep", slept.append)
    return slept
