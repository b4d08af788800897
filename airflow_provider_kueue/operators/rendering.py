"""Jinja for job definitions: text stays text, and what comes from a connection is remembered."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import jinja2

# Spark fills these in itself, so each renders as itself.
_PLACEHOLDERS = {name: "{{" + name + "}}" for name in ("APP_ID", "EXECUTOR_ID", "SPARK_VERSION")}


def render_text(
    source: str, context: Mapping[str, Any], env: jinja2.Environment, confidential: set[str]
) -> Any:
    """Render a template, adding to `confidential` what it took from connections and variables.

    Airflow's native rendering evaluates its result, which makes 3.1 of "3.10". Here it only lets
    one expression give a list, a dict or None.
    """
    if not any(mark in source for mark in (env.variable_start_string, env.block_start_string)):
        return source
    lookups = _Lookups(confidential)
    watched = {
        name: _Watched(context[name], lookups) for name in ("conn", "var") if name in context
    }
    env = env.overlay(keep_trailing_newline=True, finalize=_noting(lookups, env.finalize))
    variables = {**_PLACEHOLDERS, **env.globals, **context, **watched}
    pieces: list[Any] = list(env.from_string(source).generate(variables))
    values = [each for each in pieces if not (isinstance(each, str) and re.fullmatch(r"\s*", each))]
    if len(values) == 1 and isinstance(values[0], dict | list | tuple | None):
        return values[0]
    return "".join(map(str, pieces))


@contextmanager
def rendering_file(name: str) -> Iterator[None]:
    """Jinja's errors don't say which file they are in, and a retry would only repeat them."""
    try:
        yield
    except (jinja2.TemplateSyntaxError, jinja2.UndefinedError) as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        advice = "correct it, or put text that isn't Jinja in {% raw %}"
        raise ValueError(f"can't render {name}{line}: {error.message}; {advice}") from None


class _Lookups:
    def __init__(self, confidential: set[str]) -> None:
        self.confidential = confidential
        self.is_unprinted = False

    def note(self, value: object) -> None:
        self.confidential.update(texts_in(value))


def _noting(lookups: _Lookups, finalize: Any) -> Any:
    """Notes what is printed after a lookup too, since a filter may have changed the value."""

    def note(value: Any) -> Any:
        if lookups.is_unprinted:
            lookups.is_unprinted = False
            lookups.note(value)
        return finalize(value) if finalize else value

    return note


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)
    elif value is not None and not isinstance(value, bool | jinja2.Undefined):
        yield str(value)


class _Watched:
    """Stands in for `conn` or `var`, or anything reached through them."""

    def __init__(self, target: Any, lookups: _Lookups) -> None:
        self.__target = target
        self.__lookups = lookups

    def __getattr__(self, name: str) -> Any:
        return self.__watch(getattr(self.__target, name))

    def __getitem__(self, key: object) -> Any:
        return self.__watch(self.__target[key], is_accessor=isinstance(self.__target, dict))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__watch(self.__target(*args, **kwargs))

    def __str__(self) -> str:
        return str(self.__target)

    def __watch(self, value: Any, is_accessor: bool = False) -> Any:
        if is_accessor or not isinstance(value, str | int | float | list | dict | None):
            return _Watched(value, self.__lookups)
        self.__lookups.note(value)
        self.__lookups.is_unprinted = True
        return value
