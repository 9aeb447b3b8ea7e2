"""Flags that commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from jobyard import settings
from jobyard.settings import Setting

F = TypeVar("F", bound=Callable[..., Any])


def setting_flags(*chosen: Setting[Any]) -> Callable[[F], F]:
    """A flag for each setting. The command gets the checked value, or None if the flag was not given."""

    def flag(setting: Setting[Any]) -> Callable[[F], F]:
        default = f"; default: {setting.default}" if setting.default else ""
        return click.option(
            setting.flag,
            metavar="VALUE",
            help=f"{setting.help} [{setting.variable}{default}]",
            callback=lambda _context, _flag, text: None if text is None else setting.read(text, setting.flag),
        )

    def decorate(command: F) -> F:
        for setting in reversed(chosen):
            command = flag(setting)(command)
        return command

    return decorate


def url_flag(command: F) -> F:
    advice = "The database. Prefer JOBYARD_DATABASE_URL or DATABASE_URL: other users can see a command line."
    return click.option("--database-url", metavar="URL", help=advice)(command)


def database_flags(command: F) -> F:
    """`database_url` and `schema`, for `Database.at`."""
    return url_flag(setting_flags(settings.SCHEMA)(command))
