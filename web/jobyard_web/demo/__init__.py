"""A sample workload that makes its own load. `jobyard demo` runs it, and so can any number of

    jobyard worker jobyard_web.demo:worker

on a migrated database, where it adds one table, `demo_posting`, to jobyard's schema.
"""

from datetime import timedelta

from jobyard import Worker, cron, every
from jobyard_web.demo import (
    books,
    checkouts,
    database,
    ledger,
    load,
    newsletters,
    orders,
    partners,
    prices,
    reports,
    statements,
    webhooks,
)

worker = Worker(
    jobs=[
        load.traffic,
        load.incidents,
        orders.fulfil,
        checkouts.checkout,
        checkouts.review,
        checkouts.ship,
        webhooks.deliver,
        ledger.post,
        ledger.trim,
        statements.refresh,
        reports.build,
        prices.fetch,
        newsletters.send,
        partners.notify,
        *books.JOBS,
    ],
    schedules=[
        every("demo-traffic", timedelta(seconds=2), load.traffic.bind()),
        every("ledger-trim", timedelta(minutes=5), ledger.trim.bind(), since="finish"),
        cron("stock-report", "* * * * *", reports.build.bind("stock", 30_000)),
        cron("nightly-orders", "0 3 * * MON-FRI", reports.build.bind("orders", 200_000), tz="Europe/Oslo"),
    ],
    queues={"default": 2, "webhooks": 6, "ledger": 4, "reports": 3, "newsletters": 2},
    release="v1.9.0",  # the last deploy of past.sql
)
database.follow(worker)
worker.on("worker.stopping")(lambda _: prices.at_shutdown.set())
