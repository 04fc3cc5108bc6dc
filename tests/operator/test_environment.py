"""Proxies and `envFrom`, with the variables resolved as the kubelet resolves them."""

import os
import re
import subprocess
import sys

import pytest

from advisor_gate.config.proxy import proxy_for
from advisor_operator.resources.base import Refused
from tests.operator.samples import injected, pod, route

PROXY = "http://proxy.example:3128"
GATEWAY = "https://gateway.example/token-in-path"
FROM_SECRET = [{"secretRef": {"name": "shared"}}]


def resolved(container, shared):
    """`shared` is the data of every Secret and ConfigMap."""
    env = {
        s.get("prefix", "") + key: value
        for s in container.get("envFrom", [])
        for key, value in shared.items()
    }
    for entry in container["env"]:
        if "value" in entry:
            env[entry["name"]] = re.sub(
                r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", entry["value"]
            )
        elif (key := next(iter(entry["valueFrom"].values())).get("key")) in shared:
            env[entry["name"]] = shared[key]
    return env


@pytest.fixture
def environment(monkeypatch):
    def use(env):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in env.items():
            monkeypatch.setenv(name, value)

    return use


WAYS = {
    "env": {"env": [{"name": "HTTP_PROXY", "value": PROXY}, {"name": "NO_PROXY", "value": ".corp"}]},
    "lower case": {"env": [{"name": "http_proxy", "value": PROXY}, {"name": "no_proxy", "value": ".corp"}]},
    "valueFrom": {
        "env": [
            {"name": name, "valueFrom": {"secretKeyRef": {"name": "shared", "key": name}}}
            for name in ("HTTP_PROXY", "NO_PROXY")
        ]
    },
    "envFrom": {"envFrom": FROM_SECRET},
}


@pytest.mark.parametrize("way", WAYS)
def test_loopback_is_exempt_from_the_pods_proxy_and_the_sidecar_may_use_it(way, environment):
    shared = {"HTTP_PROXY": PROXY, "NO_PROXY": ".corp"}
    once = injected(pod(annotations={"use-proxy": "true"}, **WAYS[way])).pod

    agent = resolved(once["spec"]["containers"][0], shared)
    environment(resolved(once["spec"]["initContainers"][0], shared))

    for name in ("NO_PROXY", "no_proxy"):
        assert {".corp", "127.0.0.1", "localhost"} <= set(agent[name].split(","))
    assert (proxy_for("http://models.example"), proxy_for("http://models.corp")) == (PROXY, None)
    assert injected(once).pod == once


def test_loopback_is_exempt_from_a_proxy_that_the_image_names_and_the_sidecar_takes_none_unasked():
    assert resolved(injected(pod()).pod["spec"]["containers"][0], {})["no_proxy"] == "127.0.0.1,localhost"
    assert "HTTP_PROXY" not in resolved(injected(pod(**WAYS["env"])).pod["spec"]["initContainers"][0], {})


@pytest.mark.parametrize(
    ("host", "direct"),
    [
        ("10.96.0.7:8000", True),
        ("[fd00::7]", True),
        ("192.168.1.1", True),
        ("11.0.0.1", False),
        ("a.example", False),
    ],
)
def test_no_proxy_takes_address_ranges(host, direct, environment):
    environment({"HTTP_PROXY": PROXY, "NO_PROXY": ".svc, 10.1.2.3/8,fd00::/8,,junk/99,192.168.1.1"})

    assert proxy_for(f"http://{host}/v1") == (None if direct else PROXY)


def start_sidecar(original, shared, folder, *routes):
    sidecar = injected(original, *routes).pod["spec"]["initContainers"][0]
    env = resolved(sidecar, shared) | {"XDG_STATE_HOME": str(folder)}
    command = [sys.executable, *sidecar["command"][1:-2], "/bin/echo", "serving"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("prefix", "shared", "variable"),
    [
        ("", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "CLAUDE_CODE_USE_BEDROCK"),
        ("", {"ANTHROPIC_BASE_URL": GATEWAY}, "ANTHROPIC_BASE_URL"),
        ("ANTHROPIC_", {"BASE_URL": GATEWAY}, "ANTHROPIC_BASE_URL"),
    ],
)
def test_a_bypass_in_env_from_is_refused_or_stops_the_sidecar(prefix, shared, variable, tmp_path):
    from_map = pod(envFrom=[{"prefix": prefix, "configMapRef": {"name": "shared"}}])
    with pytest.raises(Refused, match=f"gets {variable} from ConfigMap shared"):
        injected(from_map, config_maps={"shared": shared})

    done = start_sidecar(pod(envFrom=[FROM_SECRET[0] | {"prefix": prefix}]), shared, tmp_path)

    assert (done.returncode, done.stdout) == (1, "")
    assert f"gets {variable} from Secret shared" in done.stderr and GATEWAY not in done.stderr


def test_the_routes_own_upstream_in_env_from_is_no_bypass_and_a_later_edit_stops_no_restart(tmp_path):
    original, behind_gateway = pod(envFrom=FROM_SECRET), route(executor={"model": "m", "baseURL": GATEWAY})
    at_first = {
        "ANTHROPIC_BASE_URL": f"{GATEWAY}/",
        "CLAUDE_CODE_USE_VERTEX": "0",
        "OPENAI_BASE_URL": "other",
    }

    for shared in (at_first, {"CLAUDE_CODE_USE_VERTEX": "1"}):
        assert start_sidecar(original, shared, tmp_path, behind_gateway).stdout == "serving\n"


def test_claude_code_on_a_cloud_starts_without_the_betas_that_only_anthropic_takes():
    def setting(executor, **container):
        agent = injected(pod(**container), route(executor=executor)).pod["spec"]["containers"][0]
        return resolved(agent, {}).get(name)

    name = "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"
    bedrock = {"model": "sonnet", "platform": "bedrock", "region": "us-east-1"}

    assert (setting(bedrock), setting({"model": "sonnet"})) == ("1", None)
    assert setting(bedrock, env=[{"name": name, "value": "0"}]) == "0"
