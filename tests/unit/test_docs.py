"""The reference cannot drift from the schema, nor a link from its page."""

import json
import re
from pathlib import Path

import pytest

from advisor_gate.config import schema
from advisor_gate.config.load import load

ROOT = Path(__file__).parents[2]
REFERENCE = (ROOT / "docs/configuration.md").read_text()
TABLES = {
    "[models.router]": schema.Router,
    "[providers.NAME]": schema.Provider,
    "[[routes]]": schema.Route,
    "[server]": schema.Server,
}


@pytest.mark.parametrize("table", TABLES)
def test_the_reference_lists_every_key_with_its_default(table):
    def written(field):
        return (
            "required"
            if field.is_required()
            else ""
            if field.default is None
            else f"`{json.dumps(field.default)}`"
        )

    section = REFERENCE.split(f"## `{table}`")[1].split("\n## ")[0]
    listed = {key: default.strip() for key, default in re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\|", section)}

    assert listed == {key: written(field) for key, field in TABLES[table].model_fields.items()}


def test_the_references_example_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-gate")
    (path := tmp_path / "gate.toml").write_text(re.search(r"(?s)```toml\n(.*?)```", REFERENCE)[1])

    assert load([path]).gates["claude-reviewed"].advisor.upstream.name == "reviewer"


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
