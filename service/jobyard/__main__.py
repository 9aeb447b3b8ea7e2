"""Entry point of the `jobyard` program, and of `python -m jobyard`."""

import gc

from jobyard.cli import main


def run() -> None:
    """Run a command as the whole work of this process.

    Its modules last as long as the process does. To search them for garbage, while they load and again at the exit,
    would take a fifth of a short command's time. An app's code is loaded later, and is collected as usual.
    """

    def once_loaded() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    main(obj=once_loaded)


if __name__ == "__main__":
    run()
