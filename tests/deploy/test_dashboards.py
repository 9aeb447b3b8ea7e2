"""What can be known of the dashboards without Grafana. test_stack.py runs their queries."""

import re
import runpy

import pytest

from tests.deploy.files import DASHBOARDS
from tests.support.processes import ROOT


def test_the_committed_dashboards_are_what_the_generator_writes():
    made = runpy.run_path(ROOT / "grafana/generate.py")["DASHBOARDS"]
    assert {board["uid"]: board for board in made} == DASHBOARDS, "Run: python grafana/generate.py"


@pytest.mark.parametrize("uid", sorted(DASHBOARDS))
def test_panels_are_described_fit_the_grid_and_use_only_variables_that_exist(uid):
    board = DASHBOARDS[uid]
    variables = {variable["name"] for variable in board["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", str(board))) == variables
    assert set(re.findall(r"/d/([\w-]+)", str(board))) <= set(DASHBOARDS)
    cells = []
    for panel in board["panels"]:
        assert panel["description"]
        assert panel["fieldConfig"]["defaults"]["unit"]
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24, panel["title"]
        cells += [(column, row) for column in range(x, x + width) for row in range(y, y + height)]
    assert len(cells) == len(set(cells))
