"""The reviews page in Chromium. With SCREENSHOT=docs/reviews.png, this also retakes the README's picture."""

import os
import random
import time
from pathlib import Path

import pytest

from advisor_gate.gate.conversation import Usage
from tests.e2e.services.browser import chromium
from tests.state.stores import review
from tests.support import Call, only

pytestmark = only("anthropic")


@pytest.fixture
def state(tmp_path):
    return {"url": f"sqlite://{tmp_path}/state.db"}


@pytest.fixture
async def gate(start_gate, state):
    return await start_gate(state=state)


@pytest.fixture
async def browser(http):
    async with chromium(http) as browser:
        yield browser


async def test_hostile_text_stays_text(gate, browser, executor, advisor):
    await browser.open(f"{gate.url}/reviews")
    assert await browser.texts(".empty") == ["No reviews found."]
    script = "document.title='ran'"
    markup = f"\"'></div></style><script>{script}</script><img src=x onerror={script}>&lt;"
    executor.will(f"{markup}\u202e\x1b{'W' * 3000}", Call("bash"), "Done.")
    advisor.will(f"REDO {markup}", markup)
    await gate.agent(session=markup).say("Fix it.")
    await gate.agent().say("Fix it.")

    await browser.open(f"{gate.url}/reviews")
    assert await browser.texts(".redo .held") == [f"{markup}\\u202e\\x1b{'W' * 3000}"]
    assert await browser.texts(".plan") == await browser.texts(".redo .session") == [markup]
    assert (await browser.texts(".error"))[0].endswith(markup)

    await browser.click("onerror")  # The session's link puts its text into the query, and so into the page.
    assert await browser.texts(".badge") == ["redo"]
    assert await browser.texts("script, img, [onerror]") == []
    assert await browser.evaluate("document.title") == "Reviews - advisor-gate"
    assert await browser.evaluate("performance.getEntriesByType('resource').length") == 0
    assert await browser.console() == []
    for width in (1280, 380):
        await browser.resize(width, 800)
        assert await browser.evaluate("document.documentElement.scrollWidth") <= width

    # Should escaping ever fail, the policy still runs nothing.
    await browser.evaluate(
        "document.body.appendChild(document.createElement('script')).append('window.ran = 1')"
    )
    assert await browser.evaluate("window.ran") is None


def a_scripted_day():
    chance, now = random.Random(4), time.time()

    def entry(age, **fields):
        read = chance.randrange(9_000, 30_000)
        usual = {
            "time": now - age,
            "route": "coding-agent",
            "session": f"job-{chance.getrandbits(20):05x}",
            "advisor": "scripted-advisor",
            "latency_ms": chance.randrange(2_000, 9_000),
            "advisor_tokens": Usage(read, chance.randrange(40, 200)),
            "held_tokens": Usage(read + 4_000, chance.randrange(30, 90)),
        }
        return review(**usual | fields)

    for age in sorted((chance.triangular(900, 41_000, 15_000) for _ in range(240)), reverse=True):
        if 26_000 < age < 27_500:
            yield entry(age, verdict=None, outcome="timeout", error="no reply", advisor_tokens=Usage())
        else:
            yield entry(age, verdict="redo" if chance.random() < 0.3 else "approve")
    yield entry(
        700,
        verdict="redo",
        held_text="I fixed the flaky retry test by raising its timeout to 30 seconds. It should pass now.",
        plan="The test was not run after the edit, and the log shows a race, not a slow call.\n"
        "Restore the timeout, await the task in `drain()`, then run the test 20 times.",
    )
    yield entry(
        200,
        session="job-release",
        verdict="redo",
        held_text="Done! The version is now 1.4.0 everywhere.",
        plan="Only pyproject.toml was edited, and nothing shows that it is the only place.\n"
        "1. Search the repository for 1.3.0.\n2. Replace each match, then search again.",
    )
    yield entry(
        60,
        session="job-release",
        held_text="The version is 1.4.0 in pyproject.toml and in src/app/__init__.py. "
        "A search for 1.3.0 finds nothing.",
    )


async def test_it_shows_the_summary_the_chart_and_each_turn_beside_its_plan(gate, browser, connect):
    store, day = connect(), list(a_scripted_day())
    for entry in day:
        await store.record(entry)
    redos = sum(entry.verdict == "redo" for entry in day)
    await browser.resize(1180, 864, scale=1.5)
    await browser.open(f"{gate.url}/reviews")
    if path := os.environ.get("SCREENSHOT"):
        Path(path).write_bytes(await browser.screenshot())

    assert (await browser.texts(".figure"))[0] == str(len(day))
    assert sum(int(hint.split()[-2]) for hint in await browser.texts("rect.redo title")) == redos
    held, plan = [
        await browser.evaluate(f"document.querySelector('.redo .{side}').getBoundingClientRect().toJSON()")
        for side in ("held", "plan")
    ]
    assert held["top"] == plan["top"] and held["right"] < plan["left"]

    await browser.click("Redo")
    assert await browser.texts(".badge") == ["redo"] * 50
    await browser.click("Older reviews")
    assert await browser.texts(".badge") == ["redo"] * (redos - 50)
