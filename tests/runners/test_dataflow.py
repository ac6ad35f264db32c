"""The job graph that Dataflow would get. No job is run there."""

import random
import socket

import apache_beam as beam
import pytest
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.transforms.core import DoFnInfo

from beam_s3sink import ReadFromS3Queue, WriteToS3
from beam_s3sink.chunking import Chunker
from beam_s3sink.chunks import to_bytes
from beam_s3sink.formats import create_format
from beam_s3sink.policy import MAX_HELD_BYTES, MIB, STATE_VERSION, Summary
from beam_s3sink.records import Batch
from beam_s3sink.rolling import ListBag, open_object
from beam_s3sink.settings import Settings
from beam_s3sink.storage.staging import Staging

from ..support import servers

FLAGS = [
    *("--runner=DataflowRunner", "--dry_run=true", "--no_auth", "--project=my-project", "--region=us-east1"),
    *("--temp_location=gs://my-bucket/temp", "--staging_location=gs://my-bucket/staging", "--sdk_location=container"),
]


@pytest.mark.parametrize("streaming", [False, True])
def test_the_graph_has_a_barrier_and_no_secret(monkeypatch, streaming):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address: pytest.fail(f"it looked up {address}"))
    job = beam.Pipeline(argv=FLAGS + ["--streaming"] * streaming)
    records = job | (ReadFromS3Queue("http://127.0.0.1:1/123456789012/q") if streaming else beam.Create([{}]))
    records | WriteToS3("my-bucket", "#{a}", format="parquet", rejected_prefix="bad")
    graph = job.run().job.proto_pipeline
    steps = {step.unique_name: step for step in graph.components.transforms.values()}

    barrier = steps["WriteToS3/Barrier before Write"]
    assert barrier.spec.urn == "beam:transform:reshuffle:v1"
    assert [*barrier.inputs.values()] == [*steps["WriteToS3/Roll"].outputs.values()]
    assert [*barrier.outputs.values()] == [*steps["WriteToS3/Write"].inputs.values()]
    assert ("ReadFromS3Queue/Barrier before Delete" in steps) is streaming
    ours = [step for name, step in steps.items() if step.spec.urn == "beam:transform:pardo:v1" and "S3" in name]
    assert len(ours) >= 6
    for step in ours:
        payload = beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload)
        pickled = DoFnInfo.from_runner_api(payload.do_fn, None).serialized_dofn_data()
        dofn, *_ = beam.internal.pickler.loads(pickled)
        assert servers.SECRET_KEY.encode() not in beam.internal.cloudpickle.cloudpickle.dumps(dofn)
    assert servers.SECRET_KEY.encode() not in graph.SerializeToString()


@pytest.mark.parametrize("format", ["json", "parquet"])
def test_elements_and_state_stay_within_its_limits(format):
    """Streaming Engine takes elements of 80 MB at most. A sealed object is the largest, and holds all the state."""
    settings, chance = Settings("my-bucket", format=format, compression="gzip"), random.Random(0)
    made, staging = create_format(settings), Staging(settings)
    chunker = Chunker(made, settings.template(), staging)
    chunker.add(Batch([{"noise": chance.randbytes(10_000)} for _ in range(8000)]), [])
    chunker.finish()
    rolling = open_object("", made, settings.policy(), staging, Summary(STATE_VERSION), ListBag(), ListBag())
    for _, chunk in chunker.chunks:
        assert len(to_bytes(chunk)) < 5 * MIB
        rolling.add(chunk, 0)
    [sealed] = rolling.sealed
    assert 0.8 * MAX_HELD_BYTES < len(to_bytes(sealed)) < 70_000_000
