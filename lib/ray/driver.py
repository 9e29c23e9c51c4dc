"""Runs one call's parts on Ray, for `rayExecutor`.

It reads the request from stdin and reports on stdout, in lines of JSON. The end of stdin stops it.
"""

import asyncio
import importlib.util
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from types import ModuleType
from typing import Any

Json = dict[str, Any]

# Enough to keep an autoscaler busy, while the driver's own work stays flat.
MAX_SUBMITTED = 1000
CONNECT_SECONDS = 10
POLL_SECONDS = 0.1


class Mailbox:
    """Carries a part's events to the driver, and holds the part until they have been handled."""

    def __init__(self) -> None:
        self.events: asyncio.Queue[Json] = asyncio.Queue()
        self.handled: dict[int, asyncio.Event] = {}
        self.tickets = 0

    async def tell(self, index: int, event: Json) -> None:
        self.tickets += 1
        handled = self.handled[self.tickets] = asyncio.Event()
        self.events.put_nowait({"index": index, "event": event, "ticket": self.tickets})
        await handled.wait()

    async def take(self) -> Json:
        return await self.events.get()

    async def release(self, ticket: int) -> None:
        self.handled.pop(ticket).set()


class Reporter:
    def __init__(self) -> None:
        # Ray and the jobs print too, so all else goes to stderr.
        self.out = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def send(self, report: Json) -> None:
        print(json.dumps(report), file=self.out, flush=True)

    def fail(self, code: str, message: str) -> None:
        self.send({"failure": message, "code": code})


def load_machine() -> ModuleType:
    spec = importlib.util.spec_from_file_location(
        "lancewright_machine", Path(__file__).with_name("machine.py")
    )
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check_reachable(address: str | None) -> None:
    """Ray itself would try for minutes."""
    host, _, port = (address or "").removeprefix("ray://").rpartition(":")
    if host and port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()


def connect(request: Json, reporter: Reporter) -> ModuleType | None:
    try:
        import ray
    except ImportError:
        remedy = "Install the cluster's version with pip, or name another in the python option."
        reporter.fail("UNSUPPORTED", f"{sys.executable} has no Ray. {remedy}")
        return None
    address = request.get("address") or os.environ.get("RAY_ADDRESS")
    try:
        check_reachable(address)
        ray.init(address, **({} if address else {"include_dashboard": False}))
    except Exception as error:
        reporter.fail("STORAGE", f"Cannot reach Ray at {address or 'this machine'}: {error}")
        return None
    return ray


def run(ray: ModuleType, request: Json, reporter: Reporter) -> None:
    machine = load_machine()
    # The cluster's machines need not have this file.
    ray.cloudpickle.register_pickle_by_value(machine)
    resources = dict(request["resources"])
    if not request["autoscaled"] and not has_resources(ray, resources):
        # Ray would wait for ever.
        problem = f"No machine of the Ray cluster has {json.dumps(resources)} for a part."
        remedy = "If an autoscaler will add one, set the autoscaled option."
        return reporter.fail("UNSUPPORTED", f"{problem} {remedy}")
    remote = ray.remote(machine.run_part).options(
        num_cpus=resources.pop("CPU", 1),
        num_gpus=resources.pop("GPU", 0),
        resources=resources,
        max_retries=request["maxRetries"],
        retry_exceptions=[ChildProcessError],
    )
    # The mailbox must not die with another machine. With soft=True, Ray often places it on one.
    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    actor = ray.remote(Mailbox).options(
        num_cpus=0, max_concurrency=2 * MAX_SUBMITTED, scheduling_strategy=here
    )
    mailbox = actor.remote()
    shipment = ray.put(request["shipment"])

    stop = threading.Event()

    def listen() -> None:
        for ticket in sys.stdin.buffer:
            mailbox.release.remote(int(ticket))
        stop.set()

    threading.Thread(target=listen, daemon=True).start()

    parts = enumerate(request["parts"])
    running: dict[object, int] = {}
    event = mailbox.take.remote()
    while not stop.is_set():
        while len(running) < MAX_SUBMITTED and (part := next(parts, None)):
            running[remote.remote(shipment, mailbox, *part)] = part[0]
        if not running:
            return
        waited = [event, *running]
        ready, _ = ray.wait(waited, timeout=POLL_SECONDS)
        ready, _ = ray.wait(waited, num_returns=len(waited), timeout=0) if ready else ([], [])
        for reference in ready:
            if reference == event:
                reporter.send(ray.get(event))
                event = mailbox.take.remote()
                continue
            index = running.pop(reference)
            reporter.send({"index": index, **outcome_of(ray, reference, index)})

    for reference in running:
        ray.cancel(reference)
    # The parts remove their files before they end.
    deadline = time.monotonic() + 2 * request["shipment"]["graceSeconds"]
    while running and time.monotonic() < deadline:
        for reference in ray.wait(list(running), num_returns=len(running), timeout=POLL_SECONDS)[0]:
            del running[reference]


def has_resources(ray: ModuleType, wanted: dict[str, float]) -> bool:
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return any(all(has.get(name, 0) >= need for name, need in wanted.items()) for has in machines)


def outcome_of(ray: ModuleType, reference: object, index: int) -> Json:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", None) or error).strip()
        return {"failure": f"Part {index} failed on every try: {cause}", "code": "STORAGE"}


def main() -> None:
    reporter = Reporter()
    request = json.loads(sys.stdin.buffer.readline())
    if ray := connect(request, reporter):
        try:
            run(ray, request, reporter)
        except ray.exceptions.RayError as error:
            reporter.fail("STORAGE", f"The Ray cluster failed during the job: {error}")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
    # The thread that reads stdin would hold up an orderly exit.
    sys.stderr.flush()
    os._exit(0)
