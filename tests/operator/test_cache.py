import pytest

from advisor_operator.cache import Cache, Key


def pod(name, version, *routes):
    return {
        "metadata": {"namespace": "team", "name": name, "resourceVersion": str(version)},
        "routes": list(routes),
    }


@pytest.fixture
def woken():
    return []


@pytest.fixture
def cache(woken):
    return Cache(lambda pod: pod["routes"], lambda routes: routes, lambda key: woken.append(key.name))


def test_a_change_wakes_the_routes_on_both_sides_and_noise_wakes_none(cache, woken):
    cache.put(pod("p", 1, "a"))
    cache.put(pod("p", 2, "a"))
    assert woken == ["a"]

    cache.put(pod("p", 3, "b"))

    assert sorted(woken[1:]) == ["a", "b"]
    assert (cache.of_route(Key("team", "a")), cache.of_route(Key("team", "b"))) == ([], [["b"]])


def test_a_late_event_does_not_undo_a_newer_write(cache):
    cache.put(pod("p", 10, "new"))

    cache.put(pod("p", 9, "old"))

    assert cache.values == {Key("team", "p"): ["new"]}


async def test_a_listing_drops_what_the_watch_missed_but_never_overrules_it(cache):
    cache.put(pod("missed", 1, "a"))
    cache.put(pod("deleted-meanwhile", 2, "a"))

    async def listing():
        cache.remove(Key("team", "deleted-meanwhile"))
        cache.put(pod("created-meanwhile", 9, "a"))
        yield pod("deleted-meanwhile", 2, "a")
        yield pod("unheard-of", 3, "a")

    await cache.refill(listing())

    assert {key.name for key in cache.values} == {"created-meanwhile", "unheard-of"}
