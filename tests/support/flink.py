"""Beam's Flink job server, and Flink clusters with their REST API, on loopback."""

import contextlib
import json
import tempfile
import urllib.request
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.flink_runner import FlinkRunner
from apache_beam.runners.runner import PipelineState

from . import servers, tools

_OPENS = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.lang", "java.util", "java.nio", "sun.nio.ch")]


class Flink:
    def __init__(self, folder, job_port, rest_port, embedded):
        self.folder, self._job_port, self._rest_port, self._embedded = folder, job_port, rest_port, embedded
        self.master = f"127.0.0.1:{rest_port}"

    def is_up(self):
        return servers.is_open(self._rest_port)

    def flags(self, streaming=True, checkpoint_ms=400, **options):
        if self._embedded:  # each job's cluster takes the same port
            servers.wait_for(lambda: not self.is_up(), what="the last cluster to end")
        usual = {"parallelism": 2, "environment_type": "LOOPBACK", "job_endpoint": f"127.0.0.1:{self._job_port}"}
        if streaming:
            usual |= {"checkpointing_interval": checkpoint_ms, "max_bundle_time_mills": 200}
        return [f"--{name}={value}" for name, value in (usual | options).items()] + ["--streaming"] * streaming

    def pipeline(self, streaming=True, **options):
        return beam.Pipeline(FlinkRunner(), PipelineOptions(self.flags(streaming, **options)))

    @contextlib.contextmanager
    def running(self, pipeline):
        """Runs a stream until the block ends."""
        result = pipeline.run()
        try:
            yield result
        finally:
            if not PipelineState.is_terminal(result.state):
                self.rest(f"/jobs/{self.job()}?mode=cancel", method="PATCH")
            servers.wait_for(lambda: PipelineState.is_terminal(result.state), what="the job to end")
            with contextlib.suppress(Exception):  # a cancelled job raises; this also stops its workers
                result.wait_until_finish()

    def rest(self, path, body=None, method=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{self.master}{path}", data, method=method)
        with urllib.request.urlopen(request, timeout=30) as answer:
            return json.load(answer)

    def jobs(self, *states):
        return [job["id"] for job in self.rest("/jobs")["jobs"] if job["status"] in states]

    def job(self):
        def find():
            with contextlib.suppress(OSError):
                return next(iter(self.jobs("RUNNING", "RESTARTING")), None)

        return servers.wait_for(find, what="a running job")

    def checkpoints(self):
        return self.rest(f"/jobs/{self.job()}/checkpoints")

    def wait_for_checkpoints(self, count):
        goal = self.checkpoints()["counts"]["completed"] + count
        servers.wait_for(lambda: self.checkpoints()["counts"]["completed"] >= goal, what="checkpoints")

    def stop(self, drain):
        """Stops the job with a savepoint, and returns the folder that it is in."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.rest(f"/jobs/{self.job()}/stop", {"drain": drain, "targetDirectory": f"file://{folder}"})
        return servers.wait_for(lambda: next(folder.glob("*/_metadata"), None), what="the savepoint").parent


@contextlib.contextmanager
def flink(embedded=True):
    """Each job gets a cluster inside the job server. Restoring a savepoint needs one of its own."""
    class_path = tools.jars(tools.FLINK)
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder, job_port, rest_port, rpc_port = Path(name), *(servers.free_port() for _ in range(3))
        settings = {
            **dict.fromkeys(("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"), "127.0.0.1"),
            "rest.bind-port": rest_port,
            "rest.async.store-duration": "1s",  # a stopped cluster stays up this long for its answer to be fetched
            "execution.checkpointing.dir": f"file://{folder}/checkpoints",
            "restart-strategy.type": "fixed-delay",
            "restart-strategy.fixed-delay.attempts": 40,
            "restart-strategy.fixed-delay.delay": "200ms",
        }
        if not embedded:
            settings |= _STANDALONE | {"jobmanager.rpc.port": rpc_port, "rest.port": rest_port}
        (folder / "config.yaml").write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))

        def start(log, port, main, *arguments):
            java = ["java", "-Xmx3g", "-XX:+UseSerialGC", *_OPENS, f"-Djava.io.tmpdir={folder}", "-cp", class_path]
            stack.enter_context(servers.serving([*java, main, *arguments], port, log=tools.TOOLS / f"{log}.log"))

        master = []
        if not embedded:
            start("flink-manager", rest_port, _MANAGER, "--configDir", folder)
            worker_port = servers.free_port()
            start("flink-worker", worker_port, _WORKER, "--configDir", folder, f"-Dtaskmanager.rpc.port={worker_port}")
            master = [f"--flink-master=127.0.0.1:{rest_port}"]
        ports = ["--job-host=127.0.0.1", f"--job-port={job_port}", "--artifact-port=0", "--expansion-port=0"]
        start("flink" if embedded else "flink-jobs", job_port, _JOBS, *ports, f"--flink-conf-dir={folder}", *master)
        yield Flink(folder, job_port, rest_port, embedded)


_JOBS = "org.apache.beam.runners.flink.FlinkJobServerDriver"
_MANAGER = "org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint"
_WORKER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"
# Flink's start-up scripts work these out. They are not in any jar.
_STANDALONE = {
    **dict.fromkeys(("jobmanager.rpc.address", "rest.address", "taskmanager.host"), "127.0.0.1"),
    "classloader.resolve-order": "parent-first",
    "taskmanager.numberOfTaskSlots": 2,
    "taskmanager.cpu.cores": 2,
    "taskmanager.memory.task.heap.size": "2g",
    **{
        f"taskmanager.memory.{part}": "128m"
        for part in (
            *("task.off-heap.size", "framework.heap.size", "framework.off-heap.size", "managed.size"),
            *("network.min", "network.max", "jvm-metaspace.size", "jvm-overhead.min", "jvm-overhead.max"),
        )
    },
}
