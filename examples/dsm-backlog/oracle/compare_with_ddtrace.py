"""Gives the same events to dsm-backlog and to Datadog's Python tracer, and compares their requests.

Usage: compare_with_ddtrace.py DSM_BACKLOG DSM_REPLAY
"""

import gzip
import os
import random
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

import msgpack

SERVICE, ENV = "svc", "prod"
ROUTE = "/v0.1/pipeline_stats"
SEED = 7
# Three buckets, which is as many as the tables hold at once.
FIRST_SECOND, SECONDS = 1_700_000_000, 30
# Fields that only one of the two sends, or that say which of them it is.
SENDER_FIELDS = {"Lang", "TracerVersion", "Hostname", "Version"}


@dataclass(frozen=True)
class Offset:
    second: int
    cluster: str
    topic: str
    partition: int
    offset: int
    group: str | None

    def line(self) -> str:
        kind, group = ("commit", f" {self.group}") if self.group else ("produce", "")
        return f"{self.second} {kind} {self.cluster} {self.topic} {self.partition} {self.offset}{group}"


@dataclass(frozen=True)
class Checkpoint:
    second: int
    parent: int
    pathway: float
    edge: float
    size: int
    tags: list[str]

    def line(self) -> str:
        return f"{self.second} checkpoint {self.parent} {self.pathway} {self.edge} {self.size} {' '.join(self.tags)}"


Event = Offset | Checkpoint


def make_events() -> list[Event]:
    rng = random.Random(SEED)
    events: list[Event] = []
    for _ in range(1000):
        second = FIRST_SECOND + rng.randrange(SECONDS)
        topic = rng.choice(["orders", "orders.paid-v2_1"])
        offset = rng.choice([0, rng.randrange(200), rng.randrange(2**40)])
        group = rng.choice([None, "billing", "comptabilité"])
        events.append(Offset(second, rng.choice(["east", "west"]), topic, rng.randrange(8), offset, group))
        # On these three tags Python's pathway hash agrees with Java's.
        tags = ["type:kafka", f"topic:{topic}", f"direction:{rng.choice(['in', 'out'])}"]
        pathway, edge = round(rng.lognormvariate(0, 2), 6), rng.choice([0.0, round(rng.random(), 6)])
        events.append(Checkpoint(second, rng.choice([0, 2**64 - 59]), pathway, edge, rng.randrange(5000), tags))
    return events


class Receiver(ThreadingTCPServer):
    """Keeps each stats request, on a loopback port of its own. An HTTPServer would ask DNS its name."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests: list[dict[str, Any]] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == ROUTE:
            request = msgpack.unpackb(gzip.decompress(body))
            request["headers"] = [self.headers[name] for name in ("Content-Type", "Content-Encoding")]
            request["names its language"] = self.headers["Datadog-Meta-Lang"] == request["Lang"]
            self.server.requests.append(request)
        self.send_response(202 if self.path == ROUTE else 404)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def from_ddtrace(events: list[Event]) -> dict[str, Any]:
    receiver = Receiver()
    # Set before the import, so that ddtrace talks to the receiver and to nothing else.
    os.environ.update(
        DD_SERVICE=SERVICE,
        DD_ENV=ENV,
        DD_TRACE_AGENT_URL=receiver.url,
        DD_DOGSTATSD_URL=f"udp://127.0.0.1:{receiver.port}",
        DD_TRACE_ENABLED="false",
        DD_INSTRUMENTATION_TELEMETRY_ENABLED="false",
        DD_REMOTE_CONFIGURATION_ENABLED="false",
        DD_CRASHTRACKING_ENABLED="false",
        DD_EXPERIMENTAL_PROPAGATE_PROCESS_TAGS_ENABLED="false",
    )
    from ddtrace.internal.datastreams.processor import DataStreamsProcessor

    processor = DataStreamsProcessor(receiver.url, timeout=60)
    # Its timer could flush half of the events.
    processor.stop()
    pathway = processor.new_pathway()
    for e in events:
        if isinstance(e, Checkpoint):
            tags = sorted(e.tags)
            hashed = pathway._compute_hash(tags, e.parent)
            processor.on_checkpoint_creation(hashed, e.parent, tags, e.second, e.edge, e.pathway, e.size)
        elif e.group:
            processor.track_kafka_commit(e.group, e.topic, e.partition, e.offset, e.second, e.cluster)
        else:
            processor.track_kafka_produce(e.topic, e.partition, e.offset, e.second, e.cluster)
    processor.periodic()
    (request,) = receiver.requests
    return request


def from_dsm_backlog(events: list[Event], binary: str, replay: str) -> dict[str, Any]:
    receiver, name = Receiver(), f"oracle-{os.getpid()}"
    command = [binary, "sidecar", "--name", name, "--agent-url", receiver.url, "--service", SERVICE, "--env", ENV]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as sidecar:
        try:
            if sidecar.stdout is None or sidecar.stdout.readline() != "ready\n":
                sys.exit("the sidecar did not start")
            # These buckets ended long ago. Pausing the sidecar keeps them in one payload.
            sidecar.send_signal(signal.SIGSTOP)
            os.waitpid(sidecar.pid, os.WUNTRACED)
            lines = "\n".join(event.line() for event in events)
            subprocess.run([replay, name, SERVICE, ENV], input=lines.encode(), check=True)
        finally:
            sidecar.send_signal(signal.SIGCONT)
            sidecar.terminate()
            sidecar.communicate(timeout=60)
    (request,) = receiver.requests
    return request


def leaves(request: dict[str, Any]) -> list[str]:
    """Every value with its type and place, ignoring the order of lists, in which tracers differ."""
    found = [f"{key} = {value!r}" for key, value in request.items() if key not in SENDER_FIELDS | {"Stats"}]
    for bucket in request["Stats"]:
        place = f"{bucket['Start']!r} + {bucket['Duration']!r}"
        found.append(f"{place} has {sorted(bucket)}")
        for backlog in bucket["Backlogs"]:
            found.append(f"{place} backlog {sorted((backlog | {'Tags': sorted(backlog['Tags'])}).items())}")
        for point in bucket["Stats"]:
            found.append(f"{place} checkpoint {sorted((point | {'EdgeTags': sorted(point['EdgeTags'])}).items())}")
    return sorted(found)


def main() -> None:
    binary, replay = sys.argv[1:]
    for name in [name for name in os.environ if name.startswith(("DD_", "_DD_", "OTEL_"))]:
        del os.environ[name]
    events = make_events()
    ours, theirs = leaves(from_dsm_backlog(events, binary, replay)), leaves(from_ddtrace(events))
    if ours != theirs:
        for sender, extra in [("dsm-backlog", set(ours) - set(theirs)), ("ddtrace", set(theirs) - set(ours))]:
            for leaf in sorted(extra)[:5]:
                print(f"only from {sender}: {leaf[:400]}")
        sys.exit(f"the payloads differ ({len(ours)} and {len(theirs)} entries)")
    backlogs, checkpoints = (sum(f" {kind} " in leaf for leaf in ours) for kind in ("backlog", "checkpoint"))
    print(f"{len(events)} events: the same {backlogs} backlogs and {checkpoints} checkpoints as ddtrace")


if __name__ == "__main__":
    main()
