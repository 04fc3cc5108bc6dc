"""The chart's alert rules and dashboard, against a Prometheus that scrapes a busy gate."""

import asyncio
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import yaml

from tests.e2e.services.programs import Program, find
from tests.support import Call, error, only, until

FILES = Path(__file__).parents[3] / "charts" / "advisor-gate" / "files"
# What Grafana fills in.
VARIABLES = {"$__rate_interval": "1m", "$__range": "1m", "$namespace": "team", "$model": "reviewed"}


def promtool(*words, **options):
    done = subprocess.run([find("promtool"), *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_rules_are_valid_and_fire_only_when_they_should():
    promtool("check", "rules", "--lint-fatal", FILES / "alerts.yaml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


def prometheus(folder, gate):
    target = {"targets": [gate.metrics_url.removeprefix("http://")], "labels": {"namespace": "team"}}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(FILES / "alerts.yaml")],
        "scrape_configs": [{"job_name": "gate", "static_configs": [target]}],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    options = (f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data")
    return Program(lambda port: [find("prometheus"), *options, f"--web.listen-address=127.0.0.1:{port}"])


async def a_bit_of_everything(gate, executor, advisor):
    agent = gate.agent()
    executor.will("Done.", Call("bash"), "Tests pass.", "Done.", "Done.", "A summary.")
    advisor.will("REDO Run the tests.", "APPROVE", error(401), *["No verdict."] * 2)
    await agent.say("Fix it.")
    await agent.tool_result()
    for _ in range(2):
        await gate.agent().say("Fix it.")
    await gate.agent(headers={"x-claude-code-request-class": "compaction"}).say("Sum up.")
    executor.will("Done.")
    with closing(sqlite3.connect(gate.folder / "state.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        await gate.agent().say("Fix it.")


@only("anthropic")
async def test_every_dashboard_query_has_data_and_every_alert_sees_its_fault(
    start_gate, http, executor, advisor, tmp_path
):
    gate = await start_gate(
        router={"max_reviews": 2, "fail_open": False},
        server={"metrics_bind": "127.0.0.1:0"},
        state={"timeout_ms": 20},
        routes=[{"model": "advisor", "provider": "advisor", "price": {"input": 5, "output": 25}}],
    )
    dashboard = (FILES / "dashboard.json").read_text()
    for variable, value in VARIABLES.items():
        dashboard = dashboard.replace(variable, value)
    dashboard = json.loads(dashboard)
    queries = {target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())}
    queries = {
        query for query in queries if "advisor_operator_" not in query
    }  # See test_route_monitoring.py.
    alerts = {
        rule["alert"] for rule in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"][0]["rules"]
    }
    assert queries and alerts

    async with prometheus(tmp_path, gate) as server:

        async def ask(query):
            async with http.get(
                f"http://127.0.0.1:{server.port}/api/v1/query", params={"query": query}
            ) as reply:
                if reply.status == 503:  # It is still starting.
                    return []
                assert reply.status == 200, await reply.text()
                return (await reply.json())["data"]["result"]

        # These gauges are above zero only during a turn, and so need only exist.
        momentary = ("turns_in_flight", "held_bytes", "buffered_bytes")
        waiting = {
            query if any(name in query for name in momentary) else f"({query}) > 0" for query in queries
        }
        waiting |= {f'ALERTS{{alertname="{alert}", namespace="team"}}' for alert in alerts}

        async def all_answered():
            await a_bit_of_everything(gate, executor, advisor)
            await asyncio.sleep(0.5)
            waiting.difference_update([query for query in waiting if await ask(query)])
            print("without data:", waiting)
            return not waiting

        await until(lambda: ask("advisor_gate_config_info"), seconds=60)
        gate.write("not TOML")
        await until(all_answered, seconds=60)

        choices = {}
        for variable in dashboard["templating"]["list"][1:]:
            series, _, label = (
                variable["query"].removeprefix("label_values(").removesuffix(")").rpartition(", ")
            )
            choices[variable["name"]] = {found["metric"][label] for found in await ask(series)}
        assert choices == {"namespace": {"team"}, "model": {"reviewed"}}

    promtool("check", "metrics", input=await gate.get("/metrics"))
