"""A worker at its defaults, for `jobyard worker`."""

from jobyard import Context, Worker, job


@job("noop")
async def noop(ctx: Context, n: int) -> None: ...


worker = Worker(jobs=[noop])
