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

# The most tasks that are submitted at once: enough for an autoscaler to see the demand, and few
# enough that polling them stays cheap however many parts there are.
MAX_SUBMITTED = 1000
CONNECT_SECONDS = 10
POLL_SECONDS = 0.1


class Mailbox:
    """An actor that carries each event of a part to the driver. The part waits for its release."""

    def __init__(self) -> None:
        self.events: asyncio.Queue[Json] = asyncio.Queue()
        self.handled: dict[int, asyncio.Event] = {}
        self.tickets = 0

    async def post(self, index: int, event: Json) -> None:
        self.tickets += 1
        handled = self.handled[self.tickets] = asyncio.Event()
        self.events.put_nowait({"index": index, "event": event, "ticket": self.tickets})
        await handled.wait()

    async def take(self) -> Json:
        return await self.events.get()

    async def release(self, ticket: int) -> None:
        self.handled.pop(ticket).set()


class Reporter:
    """Writes reports to the coordinator, on a private copy of stdout."""

    def __init__(self) -> None:
        # Ray and the jobs print too, so stdout is redirected to stderr to keep the reports clean.
        self.out = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)

    def send(self, report: Json) -> None:
        print(json.dumps(report), file=self.out, flush=True)

    def fail(self, code: str, problem: str, *remedy: str | Json) -> None:
        self.send({"failure": problem, "code": code, "remedy": remedy})


def load_machine() -> ModuleType:
    """Loads machine.py under a name that no module of the user's can have."""
    spec = importlib.util.spec_from_file_location(
        "lancewright_machine", Path(__file__).with_name("machine.py")
    )
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check_reachable(address: str | None) -> None:
    """Fails at once if nothing listens at the address, where Ray itself would retry for minutes."""
    host, _, port = (address or "").removeprefix("ray://").rpartition(":")
    if host and port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()


def connect(machine: ModuleType, request: Json, reporter: Reporter) -> ModuleType | None:
    try:
        import ray
    except ImportError:
        reporter.fail(
            "UNSUPPORTED",
            f"{sys.executable} has no Ray.",
            "install the cluster's version with pip",
            machine.ending_in_option("name another in ", "python"),
        )
        return None
    address = request.get("address") or os.environ.get("RAY_ADDRESS")
    try:
        check_reachable(address)
        ray.init(address, **({} if address else {"include_dashboard": False}))
    except Exception as error:
        reporter.fail("STORAGE", f"Cannot reach Ray at {address or 'this machine'}: {error}")
        return None
    return ray


def run(ray: ModuleType, machine: ModuleType, request: Json, reporter: Reporter) -> None:
    """Submits a task for each part, and reports events and outcomes until all end or stdin does."""
    # The code of machine.py is sent with each task, so the cluster's machines need not have it.
    ray.cloudpickle.register_pickle_by_value(machine)
    resources = dict(request["resources"])
    if not request["autoscaled"] and not has_resources(ray, resources):
        # Ray would queue the tasks for ever.
        problem = f"No machine of the Ray cluster has {json.dumps(resources)} for a part."
        remedy = machine.ending_in_option("if an autoscaler will add one, set ", "autoscaled")
        return reporter.fail("UNSUPPORTED", problem, remedy)
    remote = ray.remote(machine.run_part).options(
        num_cpus=resources.pop("CPU", 1),
        num_gpus=resources.pop("GPU", 0),
        resources=resources,
        max_retries=request["maxRetries"],
        retry_exceptions=[ChildProcessError],
    )
    # The mailbox must not die with another machine. With soft=True, Ray often places it on one.
    on_this_node = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    actor = ray.remote(Mailbox).options(
        num_cpus=0, max_concurrency=2 * MAX_SUBMITTED, scheduling_strategy=on_this_node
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
    # Cancelled parts get time to remove their files.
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
    machine = load_machine()
    if ray := connect(machine, request, reporter):
        try:
            run(ray, machine, request, reporter)
        except ray.exceptions.RayError as error:
            reporter.fail("STORAGE", f"The Ray cluster failed during the job: {error}")
        finally:
            ray.shutdown()


if __name__ == "__main__":
    main()
    # The thread that reads stdin would hold up an orderly exit.
    sys.stderr.flush()
    os._exit(0)
