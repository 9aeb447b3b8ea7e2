"""Is anything wrong?"""

from litestar import get
from litestar.di import NamedDependency

from jobyard import checks
from jobyard.operations.throughput import PERIODS, Outcomes
from jobyard.operations.verdicts import verdicts
from jobyard_web.console.charts import stacked
from jobyard_web.console.view import Html, Page, View


@get("/")
async def overview(view: NamedDependency[View]) -> Html:
    name = checks.choice((view.param("period") or "1h").strip().lower(), "The period", PERIODS)
    snapshot = await view.look()
    throughput = await view.backend.throughput[name].get()
    steps = throughput.of()
    return await view.render(
        "overview/page.html",
        verdicts=verdicts(snapshot),
        periods=PERIODS,
        period=name,
        steps=list(zip(throughput.starts, steps, strict=True)),
        total=Outcomes.total(steps),
        chart=stacked(steps, "completed", "retried", "failed"),
    )


PAGE = Page("Overview", "/", [overview])
