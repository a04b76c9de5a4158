"""The connection to Temporal, and the few requests that a client makes of it."""

from __future__ import annotations

import asyncio
import logging
import re
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import anyio

from rolecall.errors import ConfigError, MissingExtra, RolecallError
from rolecall.redaction import redact
from rolecall.runtime.threads import in_thread
from rolecall.text import brief

try:
    from temporalio.api.enums.v1 import TaskQueueType
    from temporalio.api.taskqueue.v1 import TaskQueue
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
    from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
    from temporalio.envconfig import ClientConfig
    from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
    from temporalio.service import RPCError, RPCStatusCode
except ImportError as error:
    raise MissingExtra("Running on workers", "temporal") from error

from rolecall.workers.workflow import SIGNAL, WORKFLOW

T = TypeVar("T")
DEFAULT_QUEUE = "rolecall"
_ADDRESS = "localhost:7233"
_TIMEOUT = timedelta(seconds=15)
_WORKER_SEEN_TTL = 30.0  # seconds for which a worker, once seen, is taken to be there


@dataclass(frozen=True)
class Route:
    """How a run reaches its workers. The run's meta holds it as `"temporal"`."""

    address: str
    namespace: str
    queue: str
    name: str
    takeover: float

    @property
    def task_queue(self) -> str:
        return task_queue(self.queue, self.name)


def task_queue(queue: str, name: str) -> str:
    """Each target has its own, so that a worker is only ever offered what it serves."""
    return f"{queue}/{name}"


def forward_logs() -> None:
    """For a command: the SDK's core would write its warnings straight to the terminal, in colour."""
    forwarding = LogForwardingConfig(logging.getLogger("rolecall.worker"), append_target_to_name=False)
    telemetry = TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding=forwarding))
    Runtime.set_default(Runtime(telemetry=telemetry), error_if_already_set=False)


def _settings() -> dict[str, Any]:
    try:
        return dict(ClientConfig.load_client_connect_config())
    except Exception as error:
        raise ConfigError(
            f"Cannot read the TEMPORAL_* settings: {brief(str(error), 300)}. Check them, and the files they name."
        ) from None


def address_for(route: Route) -> str:
    """The settings' address, else the run's. Credentials never go to an address that a journal names."""
    settings = _settings()
    address: str = settings.get("target_host") or route.address
    if address != settings.get("target_host", _ADDRESS) and settings.keys() & {"api_key", "rpc_metadata"}:
        raise ConfigError(
            f"The run was submitted at {address}. Set TEMPORAL_ADDRESS to the server that your key is for."
        )
    return address


class TemporalConnection:
    """The address and namespace default to Temporal's own environment variables and profile."""

    def __init__(self, address: str | None, namespace: str | None) -> None:
        self._settings = settings = _settings()
        self.address: str = address or settings.get("target_host") or _ADDRESS
        self.namespace: str = namespace or settings.get("namespace") or "default"
        if not re.fullmatch(r"[\w.\[\]:-]+", self.address):  # so it holds no password either
            raise ConfigError("Temporal's address is host:port, such as localhost:7233.")
        self._seen: dict[str, float] = {}

    async def connect(self) -> Client:
        async def connect() -> Client:
            options: Any = self._settings | {"target_host": self.address, "namespace": self.namespace}
            async with asyncio.timeout(_TIMEOUT.total_seconds()):
                client = await Client.connect(**options)
                await client.workflow_service.describe_namespace(
                    DescribeNamespaceRequest(namespace=self.namespace)
                )
            return client

        self._client = await self._request(connect)
        return self._client

    async def _request(self, request: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Temporal's SDK needs asyncio, so under trio a request gets a thread."""
        try:
            if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
                return await request()
            return await in_thread(lambda: asyncio.run(request()))
        except (RPCError, RuntimeError, TimeoutError, ValueError) as error:
            secrets = [self._settings.get("api_key") or "", *self._settings.get("rpc_metadata", {}).values()]
            reason = redact(str(error) or "no reply", secrets, "[key]")
            raise RolecallError(
                f'Cannot use Temporal at {self.address}, namespace "{self.namespace}": {brief(reason, 300)}. '
                "Check that it is up, and the TEMPORAL_* settings. `rolecall services` starts one for development."
            ) from None

    def _client_for(self, route: Route) -> Client:
        return Client(self._client.service_client, namespace=route.namespace)

    async def wake(self, route: Route, run_id: str) -> None:
        await self._request(
            lambda: self._client_for(route).start_workflow(
                WORKFLOW,
                args=[run_id, route.takeover],
                id=f"{route.task_queue}/{run_id}",
                task_queue=route.task_queue,
                task_timeout=timedelta(seconds=max(route.takeover / 2, 2)),  # a frozen worker may hold one
                start_signal=SIGNAL,
                rpc_timeout=_TIMEOUT,
            )
        )

    async def is_served(self, route: Route) -> bool:
        """Whether a worker has lately asked for this target's work. A busy one still polls for workflows."""
        if time.monotonic() < self._seen.get(route.task_queue, 0):
            return True
        request = DescribeTaskQueueRequest(
            namespace=route.namespace,
            task_queue=TaskQueue(name=route.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        service = self._client.workflow_service
        found = await self._request(
            lambda: service.describe_task_queue(request, retry=True, timeout=_TIMEOUT)
        )
        if found.pollers:
            self._seen[route.task_queue] = time.monotonic() + _WORKER_SEEN_TTL
        return bool(found.pollers)

    async def workflow_status(self, route: Route, run_id: str) -> bool | str:
        """Whether Temporal is looking after a run, or else why a worker gave it up."""
        handle = self._client_for(route).get_workflow_handle(f"{route.task_queue}/{run_id}")

        async def ask() -> bool | str:
            try:
                found = await handle.describe(rpc_timeout=_TIMEOUT)
                if found.status is WorkflowExecutionStatus.FAILED:
                    await self._client_for(route).get_workflow_handle(handle.id, run_id=found.run_id).result()
            except WorkflowFailureError as error:
                cause = error.cause.__cause__ or error.cause
                return str(getattr(cause, "message", cause))
            except RPCError as error:
                if error.status is not RPCStatusCode.NOT_FOUND:
                    raise
                return False
            return found.status is WorkflowExecutionStatus.RUNNING

        return await self._request(ask)
