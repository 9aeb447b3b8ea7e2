"""Finds the user's `Worker` from `MODULE:NAME`."""

import importlib
import sys
import traceback
from pathlib import Path

from jobyard.errors import InvalidInput, JobyardError
from jobyard.worker import Worker


def load_worker(target: str) -> Worker:
    """Import the module, looking in the current folder first. The name can be left out if it has one worker."""
    path, _, name = target.strip().partition(":")
    module_name = path.removeprefix("./").removesuffix(".py").replace("/", ".")
    if not module_name or module_name.startswith("."):
        raise InvalidInput(f"{target!r} is not MODULE:WORKER. For `worker` in tasks.py, pass tasks:worker.")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise InvalidInput(_why_not_imported(module_name, error)) from None

    workers = {key: value for key, value in vars(module).items() if isinstance(value, Worker)}
    if name in workers or (not name and len(workers) == 1):
        return workers[name or next(iter(workers))]
    problem = (
        f"{module_name}:{name} is not a Worker." if name else f"Module {module_name!r} has {len(workers)} workers."
    )
    advice = " or ".join(f"{module_name}:{key}" for key in workers)
    raise InvalidInput(f"{problem} {f'Pass {advice}.' if advice else 'Add one: worker = Worker(jobs=[...])'}")


def _why_not_imported(module: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        return f"There is no module {module!r} in {Path.cwd()} or on Python's path. Run this from its folder."
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours + "/", "<", str(Path(importlib.__file__).parent)))
    ]
    where = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
    what = error if isinstance(error, JobyardError) else f"{type(error).__name__}: {error}"
    return f"Importing {module!r} failed{where}: {what}"
