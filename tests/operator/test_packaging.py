import re
from importlib.metadata import version
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_the_chart_the_manifests_and_the_docs_name_this_version():
    pages = [*ROOT.glob("manifests/*.yaml"), *ROOT.glob("docs/kubernetes/*.md")]

    tags = {tag for page in pages for tag in re.findall(r"advisor-gate:(\d[\w.]*)", page.read_text())}

    chart = yaml.safe_load((ROOT / "charts/advisor-gate/Chart.yaml").read_text())
    assert tags == {chart["appVersion"]} == {version("advisor-gate")}
