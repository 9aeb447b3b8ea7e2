"""Is anything wrong?"""

from litestar import get
from litestar.di import NamedDependency

from jobyard.operations.verdicts import verdicts
from jobyard_web.console.view import Html, Page, View


@get("/")
async def overview(view: NamedDependency[View]) -> Html:
    return await view.render("overview/page.html", verdicts=verdicts(await view.look()), charts=await view.charts())


PAGE = Page("Overview", "/", [overview])
