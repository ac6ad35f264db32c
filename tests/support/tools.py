"""Fetches the real programs that the tests run against into .tools/, at pinned versions."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"

MINIO = "minio-server=2025.01.20.14.49.07"
COMPOSE = "docker-compose=5.5.1"
PRISM = "github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0"
# The job server's classes, with their dependencies, in place of the one large jar.
FLINK = ["org.apache.beam:beam-runners-flink-2.0:2.77.0", "org.slf4j:slf4j-simple:2.0.16"]
AVRO = [
    "org.apache.avro:avro:1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.4",
    "com.github.luben:zstd-jni:1.5.6-3",
]


class MissingToolError(Exception):
    pass


def conda_program(package, program):
    if found := shutil.which(program):
        return Path(found)
    installer = _need("micromamba", "mamba", "conda")
    command = [installer, "create", "-q", "-y", "--override-channels", "-c", "conda-forge", package, "-p"]
    return _once(package, lambda folder: _run([*command, folder])) / "bin" / program


def minio():
    return conda_program(MINIO, "minio")


def prism():
    go = _need("go")
    name = "prism-" + PRISM.rpartition("@")[2]
    return _once(name, lambda folder: _run([go, "install", PRISM], GOBIN=str(folder))) / "prism"


def python_with(requirement):
    """The Python of an environment that holds this alone."""

    def fetch(folder):
        _run([sys.executable, "-m", "venv", folder])
        _run([folder / "bin" / "pip", "install", "--quiet", requirement])

    return _once(requirement.replace("==", "-"), fetch) / "bin" / "python"


def jars(artifacts):
    """A class path with these `group:artifact:version` and all that they need."""
    _need("java")
    maven = _need("mvn")

    def fetch(folder):
        folder.mkdir()
        dependencies = "".join(
            "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>".format(
                *artifact.split(":")
            )
            for artifact in artifacts
        )
        (folder / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId><artifactId>tools</artifactId>"
            f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
        )
        _run(
            [
                maven,
                "-B",
                "-q",
                "-f",
                folder / "pom.xml",
                "dependency:copy-dependencies",
                "-DoutputDirectory=lib",
            ]
        )

    return str(_once("-".join(artifacts[0].split(":")[1:]) + f"-and-{len(artifacts) - 1}", fetch) / "lib" / "*")


def _need(*programs):
    for program in programs:
        if found := shutil.which(program):
            return found
    raise MissingToolError(f"{' or '.join(programs)} is not installed")


def _run(command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise MissingToolError(f"{Path(command[0]).name} failed: {(done.stdout + done.stderr)[-1500:]}")


def _once(name, fetch):
    TOOLS.mkdir(exist_ok=True)
    name = name.replace("=", "-")
    folder, done = TOOLS / name, TOOLS / f"{name}.done"
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            fetch(folder)
            done.touch()
    return folder
