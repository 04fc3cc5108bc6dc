"""The pages in Chromium, on both stores. With SCREENSHOTS=docs, this also retakes the pictures there."""

import os
from pathlib import Path

import pytest

from advisor_gate.trail.write import write
from tests.e2e.services.browser import chromium
from tests.e2e.services.programs import valkey
from tests.e2e.services.scripted_day import LONG_PLAN, scripted_day
from tests.support import Call, only

pytestmark = only("anthropic")
# The lowest contrast of any text with what lies behind it, as WCAG defines it.
CONTRAST = """(() => {
  const canvas = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
  const light = colour => {
    canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(n => n / 255)
      .map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return colour == 'rgba(0, 0, 0, 0)' ? behind(e.parentElement) : colour;
  };
  return Math.min(...[...document.querySelectorAll('body *:not(svg, svg *)')]
    .filter(e => e.textContent.trim())
    .map(e => light(getComputedStyle(e).color) / light(behind(e))).map(ratio => Math.max(ratio, 1 / ratio)));
})()"""


@pytest.fixture
async def state(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        yield {"url": f"sqlite://{tmp_path}/state.db"}
    else:
        async with valkey(tmp_path) as server:
            yield {"url": f"redis://127.0.0.1:{server.port}", "timeout_ms": 30_000}


@pytest.fixture
async def gate(start_gate, state):
    return await start_gate(state=state, router={"max_reviews": 2})


@pytest.fixture
async def browser(http):
    async with chromium(http) as browser:
        yield browser


@pytest.fixture
async def day(connect):
    await write(connect(), updates := list(scripted_day()))
    return updates


async def test_hostile_text_stays_text(gate, browser, executor, advisor):
    await browser.open(gate.url)
    assert await browser.texts(".empty h2") == ["No tasks yet"]
    script = "document.title='ran'"
    markup = f"\"'></div></style><script>{script}</script><img src=x onerror={script}>&lt;{{{{ 1 }}}}"
    executor.will(f"{markup}\u202e\x1b\r\n{'W' * 3000}", Call("bash", {markup: markup}), "Done.")
    advisor.will(f"REDO {markup}", markup, markup)
    agent = gate.agent(session=markup)
    await agent.say(markup)
    await agent.tool_result()

    async def harmless():
        assert await browser.texts("script, img, [onerror]") == []
        assert (await browser.evaluate("document.title")).endswith(" - advisor-gate")
        assert await browser.evaluate("performance.getEntriesByType('resource').length") == 0
        assert await browser.console() == []
        for width in (380, 1280):
            await browser.resize(width, 800)
            assert await browser.evaluate("document.documentElement.scrollWidth") <= width

    await browser.open(gate.url)
    await harmless()
    await browser.click("onerror")
    assert await browser.texts(".redo .held") == [f"{markup}\\u202e\\x1b\n{'W' * 3000}"]
    assert (
        await browser.texts(".asked")
        == await browser.texts(".plan")
        == await browser.texts(".session")
        == [markup]
    )
    assert await browser.texts(".work .said") == [f"bash\n  {markup}: {markup}"]
    assert (await browser.texts(".problem"))[0].endswith(markup)
    await harmless()

    await browser.open(f"{gate.url}/reviews?result=redo")
    await browser.click("onerror")  # The session's link puts its text into the query, and so into the page.
    assert await browser.texts(".badge") == ["failed", "redo"]
    await harmless()

    # Should escaping ever fail, the policy still runs nothing.
    await browser.evaluate(
        "document.body.appendChild(document.createElement('script')).append('window.ran = 1')"
    )
    assert await browser.evaluate("window.ran") is None


@pytest.mark.parametrize("state", ["sqlite", "valkey"], indirect=True)
async def test_a_reader_finds_the_way_from_the_totals_to_a_whole_plan(gate, browser, day):
    await browser.open(gate.url)
    figures = await browser.texts(".figure")
    assert (figures[0], figures[2]) == (
        str(len(day)),
        f"${sum(s.usd for each in day for s in each.spend):.2f}",
    )
    assert sum(int(hint.split()[-2]) for hint in await browser.texts("rect title")) == len(day)
    newest = await browser.texts(".rows li")
    await browser.click("Older tasks")
    assert not set(newest) & set(await browser.texts(".rows li"))
    await browser.click("Newer tasks")
    assert await browser.texts(".rows li") == newest

    await browser.click("Corrected")
    assert set(await browser.texts(".badge")) == {"corrected"} and await browser.texts(".figure") == figures
    await browser.click("Shadow")
    assert await browser.texts(".empty h2") == ["No tasks match these filters"]
    await browser.click("Clear the filters")
    await browser.click("docs-agent")
    assert await browser.texts(".figure") != figures
    await browser.click("Report")
    assert await browser.texts("h2") == ["docs-agent"]

    await browser.open(f"{gate.url}/reviews")
    held, plan = [
        await browser.evaluate(f"document.querySelector('.redo .{side}').getBoundingClientRect().toJSON()")
        for side in ("held", "plan")
    ]
    assert held["top"] == plan["top"] and held["right"] < plan["left"]
    await browser.click("Read the other")
    assert await browser.texts(".plan") == [LONG_PLAN]


async def test_every_page_is_legible_in_the_dark_and_on_a_phone(gate, browser, day):
    pages = {name: f"/{name}" for name in ("tasks", "reviews", "report", "missing")} | {
        "task": f"/tasks/{day[-1].task}"
    }
    for scheme in ("dark", "light"):
        await browser.prefer(scheme)
        for name, path in pages.items():
            await browser.resize(380, 800)
            await browser.open(gate.url + path)
            assert await browser.evaluate(CONTRAST) >= 4.5, (scheme, name)
            assert await browser.evaluate("document.documentElement.scrollWidth") <= 380
            buttons = "[...document.querySelectorAll('nav a, summary')].map(e => e.offsetHeight)"
            assert min(await browser.evaluate(buttons)) >= 44, name
            if (
                (folder := os.environ.get("SCREENSHOTS"))
                and scheme == "light"
                and name in ("tasks", "reviews")
            ):
                await browser.resize(1180, 864, scale=1.5)
                Path(folder, f"{name}.png").write_bytes(await browser.screenshot())
