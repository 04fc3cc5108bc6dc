"""The operator's view of routes, ConfigMaps and pods, so that an idle reconcile makes no call."""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Generic, NamedTuple, TypeVar

from advisor_operator.names import Object

T = TypeVar("T")


class Key(NamedTuple):
    namespace: str
    name: str

    @classmethod
    def of(cls, resource: Object) -> "Key":
        return cls(resource["metadata"]["namespace"], resource["metadata"]["name"])


def without_bookkeeping(resource: Object) -> Object:
    metadata = {name: value for name, value in resource["metadata"].items() if name != "managedFields"}
    return resource | {"metadata": metadata}


class Cache(Generic[T]):
    """Keeps `digest(object)` for each object, and tells `changed` of the routes that it bears on."""

    def __init__(
        self,
        digest: Callable[[Object], T],
        routes_of: Callable[[T], list[str]],
        changed: Callable[[Key], None],
    ) -> None:
        self._digest, self._routes_of, self._changed = digest, routes_of, changed
        self.values: dict[Key, T] = {}
        self._versions: dict[Key, int] = {}
        self._by_route: defaultdict[Key, set[Key]] = defaultdict(set)
        self._heard: set[Key] = set()

    def of_route(self, route: Key) -> list[T]:
        return [self.values[key] for key in self._by_route.get(route, ())]

    def put(self, resource: Object) -> None:
        """A watch can deliver a version older than the answer to our own write."""
        key = Key.of(resource)
        self._heard.add(key)
        if int(resource["metadata"]["resourceVersion"]) > self._versions.get(key, -1):
            self._set(key, resource)

    def remove(self, key: Key) -> None:
        self._heard.add(key)
        self._set(key, None)

    async def refill(self, listing: AsyncIterator[Object]) -> None:
        """A watch that reconnects late never reports what was deleted meanwhile; a full listing does.

        What the watch said during the listing is at least as new, and wins.
        """
        self._heard.clear()
        unlisted = set(self.values)
        async for resource in listing:
            key = Key.of(resource)
            unlisted.discard(key)
            if key not in self._heard:
                self._set(key, resource)
        for key in unlisted - self._heard:
            self._set(key, None)

    def _set(self, key: Key, resource: Object | None) -> None:
        old = self.values.pop(key, None)
        self._versions.pop(key, None)
        new = None
        if resource is not None:
            new = self.values[key] = self._digest(resource)
            self._versions[key] = int(resource["metadata"]["resourceVersion"])
        if new == old:
            return
        before, after = self._routes(key, old), self._routes(key, new)
        for route in after:
            self._by_route[route].add(key)
        for route in before - after:
            self._by_route[route].remove(key)
            if not self._by_route[route]:
                del self._by_route[route]
        for route in before | after:
            self._changed(route)

    def _routes(self, key: Key, value: T | None) -> set[Key]:
        return set() if value is None else {Key(key.namespace, name) for name in self._routes_of(value)}
