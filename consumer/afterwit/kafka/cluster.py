"""Questions to the cluster, and the clients that read and write it."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, closing
from itertools import cycle
from typing import Any, Final, Self

from aiokafka import errors
from tenacity import AsyncRetrying, retry_if_exception, stop_after_delay, wait_fixed

from afterwit.errors import Stop
from afterwit.kafka.access import denied_operations
from afterwit.kafka.batches import Committed
from afterwit.kafka.connection_check import check_connection
from afterwit.kafka.deadlines import attempt, closed_quietly, describe, raise_for
from afterwit.kafka.fetcher import Fetcher
from afterwit.kafka.internals import (
    Client,
    CoordinationType,
    CreateTopicsRequest,
    DescribeConfigsRequest,
    MetadataRequest,
    OffsetFetchRequest,
    OffsetRequest,
)
from afterwit.kafka.membership import Membership
from afterwit.kafka.reader import Reader
from afterwit.kafka.security import client_options
from afterwit.kafka.sharing import Shared
from afterwit.kafka.stable_offsets import StableOffsetsRequest, UnstableOffsetCommit
from afterwit.kafka.writer import REQUEST_OVERHEAD, Writer
from afterwit.settings.kafka import KafkaSettings

DEFAULT_MESSAGE_LIMIT: Final = 1_000_000
_EARLIEST, _LATEST = -2, -1
_TOPIC_RESOURCE = 2
_WRITER_LANES: Final = 8
"""Clients for all shared writers. A broker serves one request at a time on each connection."""
_DEFAULT_REPLICAS: Final = -1


def _through_elections() -> AsyncRetrying:
    """Leaders and coordinators take a moment to appear for a new topic, and after a restart."""
    return AsyncRetrying(
        retry=retry_if_exception(lambda error: getattr(error, "retriable", False)),
        wait=wait_fixed(0.1),
        stop=stop_after_delay(10),
        reraise=True,
    )


class Cluster:
    """It uses raw requests where aiokafka's calls create topics or hide errors."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._options = client_options(settings)
        self._client: Any = None
        self._fetchers: Shared[Fetcher] = Shared()
        self._writer_clients: Shared[Client] = Shared()
        self._writer_lanes = cycle(range(_WRITER_LANES))
        self._configured: set[str] = set()
        """Topics that must not come back with the broker's defaults, as they would on first use."""

    async def __aenter__(self) -> Self:
        await check_connection(self._options, self._settings.connect_timeout)
        self._client = Client(self._options, lambda topics: False)
        try:
            async with attempt("connect"):
                await self._client.bootstrap()
            await self._check_advertised()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await closed_quietly(self._client.close())

    async def why_unreachable(self) -> str | None:
        """Connects anew, to learn what a client's own errors do not, such as an expired token."""
        try:
            await check_connection(self._options, 1)
        except Stop as error:
            return str(error)
        return None

    async def _check_advertised(self) -> None:
        brokers = sorted(self._client.cluster.brokers())
        async with attempt("connect"):
            for broker in brokers:
                if await self._client.ready(broker.nodeId):
                    return
        if brokers:
            advertised = ", ".join(f"{broker.host}:{broker.port}" for broker in brokers)
            raise Stop(f"the cluster advertises {advertised}, which is unreachable; see advertised.listeners")

    async def _ask(self, request: object, node: int | None = None) -> Any:
        return await self._client.send(await self._live_node() if node is None else node, request)

    async def _live_node(self) -> int:
        """The cluster lists a node for some seconds after it has died."""
        nodes = [broker.nodeId for broker in self._client.cluster.brokers()]
        for node in random.sample(nodes, len(nodes)):
            if await self._client.ready(node):
                return int(node)
        raise errors.NodeNotReadyError("no node answers")

    async def _leaders(self, topic: str) -> dict[int, int] | None:
        response = await self._ask(MetadataRequest([topic], allow_auto_topic_creation=False))
        code, *_, partitions = response.topics[0]
        if code == errors.UnknownTopicOrPartitionError.errno:
            return None
        raise_for(code, topic)
        return {partition: leader for _, partition, leader, *_ in partitions}

    async def find_partitions(self, topic: str) -> list[int] | None:
        """None if the topic does not exist."""
        async with attempt(f"look up topic {topic}"):
            leaders: dict[int, int] | None = await _through_elections()(self._leaders, topic)
        return None if leaders is None else sorted(leaders)

    async def partitions(self, topic: str) -> list[int]:
        partitions = await self.find_partitions(topic)
        if partitions is None:
            raise Stop(
                f"topic {topic} does not exist on {self._settings.brokers}; create it, or name another"
            )
        return partitions

    async def ensure_topic(
        self, topic: str, partitions: int, config: Mapping[str, str] | None = None
    ) -> None:
        """For a topic to write: creates it if it is missing."""
        if config:
            self._configured.add(topic)
        if await self.find_partitions(topic) is None:
            await self._create_topic(topic, partitions, config)
        # Now, not at the first record, which for dead letters may come days later.
        if "Write" in await self.denied_operations(topic):
            raise Stop(f"the broker denies Write on topic {topic}; allow it")

    async def denied_operations(self, topic: str) -> set[str]:
        return await denied_operations(self._ask, topic)

    async def _create_topic(self, topic: str, partitions: int, config: Mapping[str, str] | None) -> None:
        async with attempt(f"create topic {topic}"):
            try:
                code, *reason = await self._ask_to_create(topic, partitions, config or {})
                raise_for(code, *filter(None, reason))
            except errors.TopicAlreadyExistsError:
                pass
            except errors.KafkaError as refusal:
                # Some brokers create topics only on first use.
                await self._ask(MetadataRequest([topic], allow_auto_topic_creation=True))
                await asyncio.sleep(1)
                if await self._leaders(topic) is None:
                    raise Stop(
                        f"topic {topic} does not exist, and the broker refuses to create it "
                        f"({describe(refusal)}); create it yourself, or allow Create on it"
                    ) from None
            while await self.find_partitions(topic) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.05)

    async def _ask_to_create(
        self, topic: str, partitions: int, config: Mapping[str, str], validate_only: bool = False
    ) -> Any:
        """The error code and its reason. Old brokers do not take -1 for their default replication."""
        cluster = self._client.cluster
        controller = cluster.controller.nodeId if cluster.controller else None
        for replicas in (_DEFAULT_REPLICAS, min(3, len(cluster.brokers()))):
            wanted = (topic, partitions, replicas, (), list(config.items()))
            response = await self._ask(CreateTopicsRequest([wanted], 10_000, validate_only), controller)
            _, code, *reason = response.topic_errors[0]
            if code != errors.InvalidReplicationFactorError.errno or "larger than 0" not in str(reason):
                break
        return code, *reason

    async def topic_config(self, topic: str) -> dict[str, str]:
        """Empty if the broker does not tell."""
        async with attempt(f"describe topic {topic}"):
            try:
                response = await self._ask(DescribeConfigsRequest([(_TOPIC_RESOURCE, topic, None)], False))
            except errors.IncompatibleBrokerVersion:
                return {}
        return {entry[0]: entry[1] for entry in response.resources[0][-1]}

    async def message_limit(self, topic: str) -> int:
        limit = int((await self.topic_config(topic)).get("max.message.bytes", DEFAULT_MESSAGE_LIMIT))
        most = self._settings.max_request_bytes
        return min(limit, most - REQUEST_OVERHEAD) if most else limit

    async def bounds(self, topic: str) -> dict[int, range]:
        """The offsets that a read_committed reader can see now."""
        await self.partitions(topic)
        starts, ends = await self._offsets(topic, _EARLIEST), await self._offsets(topic, _LATEST)
        return {partition: range(start, ends[partition]) for partition, start in sorted(starts.items())}

    async def ends(self, topic: str, committed_only: bool = True) -> dict[int, int]:
        """Without `committed_only`, they count what an open transaction holds back too."""
        if not (ends := await self._offsets(topic, _LATEST, committed_only)):
            await self.partitions(topic)
        return ends

    async def offsets_at(self, topic: str, time: float) -> dict[int, int]:
        """For each partition, its first offset at or after `time`, or else its end."""
        bounds = await self.bounds(topic)
        found = await self._offsets(topic, max(0, round(time * 1000)))
        return {p: found[p] if found[p] >= 0 else offsets.stop for p, offsets in bounds.items()}

    async def _offsets(self, topic: str, timestamp: int, committed_only: bool = True) -> dict[int, int]:
        async def ask_leaders() -> dict[int, int]:
            by_leader = defaultdict(list)
            for partition, leader in (await self._leaders(topic) or {}).items():
                by_leader[leader].append((partition, timestamp))
            if any(self._client.cluster.broker_metadata(leader) is None for leader in by_leader):
                await self._client.force_metadata_update()
            offsets = {}
            for leader, wanted in by_leader.items():
                response = await self._ask(OffsetRequest(-1, int(committed_only), [(topic, wanted)]), leader)
                for partition, code, _, offset in response.topics[0][1]:
                    raise_for(code, topic)
                    offsets[partition] = offset
            return offsets

        async with attempt(f"list the offsets of {topic}"):
            return await _through_elections()(ask_leaders)

    async def committed(
        self, group: str, topic: str, partitions: Iterable[int], stable: bool = False
    ) -> dict[int, Committed]:
        """Leaves out a partition only if the broker says that it has no offset, never on an error.

        With `stable`, it waits for a commit that is under way, or that a new coordinator has yet to confirm.
        """

        async def ask_coordinator() -> dict[int, Committed]:
            node = await self._client.coordinator_lookup(CoordinationType.GROUP, group)
            request = StableOffsetsRequest if stable else OffsetFetchRequest
            response = await self._ask(request(group, [(topic, wanted)]), node)
            raise_for(getattr(response, "error_code", 0), group)
            answers = {row[0]: row for _, rows in response.topics for row in rows}
            found = {}
            for partition in wanted:
                if partition not in answers:
                    raise errors.KafkaError(f"no answer for partition {partition}")
                _, offset, *_, metadata, code = answers[partition]
                if code == UnstableOffsetCommit.errno:
                    raise UnstableOffsetCommit(topic)
                raise_for(code, topic)
                if offset >= 0:
                    # librdkafka's tools store an empty string with its terminator.
                    found[partition] = Committed(offset, (metadata or "").rstrip("\0"))
            return found

        wanted = list(partitions)
        async with attempt(f"read the offsets of group {group}"):
            return await _through_elections()(ask_coordinator)

    @asynccontextmanager
    async def reader(
        self, topic: str, offsets: Mapping[int, int], *, committed_only: bool = True, shared: bool = False
    ) -> AsyncIterator[Reader]:
        """A topic's `shared` readers, each of other partitions, have their fetches in common."""
        key = (topic, committed_only) if shared else object()
        async with self._fetchers.use(key, lambda: self._fetcher(topic, committed_only)) as fetcher:
            with closing(Reader(fetcher, offsets)) as reader:
                yield reader

    @asynccontextmanager
    async def _fetcher(self, topic: str, committed_only: bool) -> AsyncIterator[Fetcher]:
        async with self._connected(lambda topics: False) as client:
            async with attempt(f"read {topic}"):
                await client.add_topic(topic)
            fetcher = Fetcher(client, topic, self.bounds, committed_only)
            try:
                yield fetcher
            finally:
                await fetcher.close()

    @asynccontextmanager
    async def writer(
        self,
        transactional_id: str | None = None,
        message_limit: int = DEFAULT_MESSAGE_LIMIT,
        shared: bool = False,
    ) -> AsyncIterator[Writer]:
        """With a `transactional_id`, entering fences every earlier writer that had it."""
        key = next(self._writer_lanes) if shared else object()
        async with self._writer_clients.use(
            key, lambda: self._connected(self._configured.isdisjoint)
        ) as client:
            writer = Writer(self._settings, transactional_id, message_limit)
            try:
                await writer.start(client)
                yield writer
            finally:
                await writer.close()

    @asynccontextmanager
    async def _connected(self, may_create: Callable[[set[str]], bool]) -> AsyncIterator[Client]:
        client = Client(self._options, may_create)
        try:
            async with attempt("connect"):
                await client.bootstrap()
            yield client
        finally:
            await closed_quietly(client.close())

    def membership(self, group: str, topic: str, session_timeout: float) -> Membership:
        return Membership(self._options, group, topic, session_timeout)
