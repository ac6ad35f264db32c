"""One Apache Kafka node, and Beam's Java expansion service with a worker inside it."""

import base64
import contextlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import servers, tools
from .receivers import certificate

KAFKA = ["org.apache.kafka:kafka_2.13:4.1.2", "org.slf4j:slf4j-simple:1.7.36"]
CONNECTOR = "org.apache.beam:beam-sdks-java-io-kafka:2.77.0"
EXPANSION_SERVICE = [
    "org.apache.beam:beam-sdks-java-expansion-service:2.77.0",
    "org.apache.beam:beam-sdks-java-extensions-avro:2.77.0",
    "org.apache.beam:beam-sdks-java-extensions-protobuf:2.77.0",
    "org.apache.kafka:kafka-clients:4.1.2",
    "com.github.jbellis:jamm:0.4.0",
    "org.slf4j:slf4j-simple:2.0.16",
]
_JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_OPENS = [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.lang", "java.util")]
_READER = """
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public class Read {
    static String show(byte[] data) { return data == null ? "-" : Base64.getEncoder().encodeToString(data); }

    public static void main(String[] arguments) {
        var bytes = new ByteArrayDeserializer();
        var consumer = new KafkaConsumer<>(Map.<String, Object>of("bootstrap.servers", arguments[0]), bytes, bytes);
        var partition = new TopicPartition(arguments[1], 0);
        consumer.assign(List.of(partition));
        consumer.seek(partition, 0);
        long end = consumer.endOffsets(List.of(partition)).get(partition);
        while (consumer.position(partition) < end)
            for (var record : consumer.poll(Duration.ofMillis(200)))
                System.out.println(show(record.key()) + "," + show(record.value()));
    }
}
"""


@dataclass
class Broker:
    """Its SASL listener is set up as Event Hubs' is: TLS, PLAIN, and a connection string for a password."""

    folder: Path
    address: str
    connection_string: str
    ca: str

    def read(self, topic):
        """The `(key, value)` pairs of a topic, through Kafka's own consumer."""
        command = [*_JAVA, "-cp", tools.jars(KAFKA), self.folder / "Read.java", self.address, topic]
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=90).stdout.split()
        return [tuple(None if part == "-" else base64.b64decode(part) for part in line.split(",")) for line in lines]


@contextlib.contextmanager
def broker():
    java = [*_JAVA, "-cp", tools.jars(KAFKA)]
    with tempfile.TemporaryDirectory() as name:
        folder, (plain, sasl, controller) = Path(name), (servers.free_port() for _ in range(3))
        ca, key = certificate(folder)
        secret = f"Endpoint=sb://127.0.0.1:{sasl}/;SharedAccessKeyName=send;SharedAccessKey=dGVzdC1rZXk="
        listeners = f"PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{sasl}"
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@127.0.0.1:{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "log.dirs": folder / "data",
            "log.cleaner.enable": "false",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key,
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": "org.apache.kafka.common.security.plain.PlainLoginModule "
            f'required user_$ConnectionString="{secret}";',
        }
        properties = folder / "server.properties"
        properties.write_text("".join(f"{setting}={value}\n" for setting, value in settings.items()))
        (folder / "Read.java").write_text(_READER)
        format_storage = ["kafka.tools.StorageTool", "format", "-t", "YmVhbS1zM3NpbmstdGVzdA", "-c", properties]
        subprocess.run([*java, *format_storage], capture_output=True, check=True)
        with servers.serving([*java, "kafka.Kafka", properties], sasl):
            yield Broker(folder, f"127.0.0.1:{plain}", secret, ca)


def connector():
    """The connector comes without its dependencies: its schema registry client is not on Maven Central."""
    rest = tools.jars(EXPANSION_SERVICE)
    copy = ["mvn", "-B", "-q", "dependency:copy", f"-Dartifact={CONNECTOR}"]
    name = "-".join(CONNECTOR.split(":")[1:])
    folder = tools._once(name, lambda folder: tools._run([*copy, f"-DoutputDirectory={folder}"]))
    return f"{folder}/*{os.pathsep}{rest}"


@contextlib.contextmanager
def expansion_service(**variables):
    """Yields its address. The transforms that it expands also run in it, with these environment variables."""
    class_path, port = connector(), servers.free_port()
    with tempfile.NamedTemporaryFile(suffix=".jar") as nothing:  # the worker has its classes, so none are staged
        command = [*_JAVA, *_OPENS, "-cp", class_path]
        command += ["org.apache.beam.sdk.expansion.service.ExpansionService", str(port)]
        command += ["--alsoStartLoopbackWorker=true", f"--filesToStage={nothing.name}"]
        command += ["--defaultEnvironmentType=EXTERNAL", f"--defaultEnvironmentConfig=127.0.0.1:{port}"]
        with servers.serving(command, port, log=tools.TOOLS / "expansion-service.log", **variables):
            yield f"127.0.0.1:{port}"
