"""Rendering Markdown templates in Jinja's sandbox. Any value that a template prints is escaped as prose."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.settings.reader import did_you_mean
from bot.core.system.console import plural
from bot.core.system.files import MB, shipped
from bot.core.system.secrets import redact
from bot.core.system.text import read_text
from bot.reports import escape

_ROW_LIMITS = (64, 32, 16, 8, 4, 2, 1)
_EXTRA_BLANK_LINES = re.compile(r"\n{3,}(?=[^ \n])")


class Templates:
    """The built-in templates, with those in the user's `folder` in place of the ones that have the same name."""

    def __init__(self, folder: str = "") -> None:
        built_in = {path.name: path.read_text(encoding="utf-8") for path in shipped("templates").glob("*.j2")}
        custom = _read_custom_templates(folder, built_in)
        # A user's template can still reach the one that it replaces, as default/NAME.
        defaults = {f"default/{name}": text for name, text in built_in.items()}
        self._jinja = _sandbox(built_in | defaults | custom)
        self.style = digest(custom) if custom else ""  # changes whenever the user's templates do

        for name in custom:  # a syntax error must stop the bot before it writes anything
            with _reporting_errors_in(name):
                self._jinja.get_template(name)

    def render(self, name: str, variables: dict[str, Any], room: int) -> str:
        """Render at most `room` characters. Templates cut their lists to `rows` items, so fewer and fewer are tried."""
        for rows in _ROW_LIMITS:
            text = self._render_file(f"{name}.j2", {**variables, "rows": rows})
            text = _EXTRA_BLANK_LINES.sub("\n\n", redact(text)).strip()
            # Even a template's own words may not open a marker.
            text = text.replace("<!-- migraphx-triage", "<!--  migraphx-triage")
            if len(text) <= room:
                return text
        notice = self._render_file("too-long.md.j2", {})
        return notice[:room].strip()

    def _render_file(self, name: str, variables: dict[str, object]) -> str:
        with _reporting_errors_in(name):
            return self._jinja.get_template(name).render(variables)


def _read_custom_templates(folder: str, built_in_names: Collection[str]) -> dict[str, str]:
    if not folder:
        return {}
    if not Path(folder).is_dir():
        raise UsageError(f"issues.templates names {folder}, which is not a folder. Correct it, or remove it.")
    templates = {}
    for path in sorted(Path(folder).glob("*.j2")):
        is_partial = path.name.startswith("_")  # other templates include or import it
        if path.name not in built_in_names and not is_partial:
            hint = did_you_mean(path.name, built_in_names)
            raise UsageError(f"{path} replaces no template.{hint} See docs/templates.md.")
        templates[path.name] = read_text(path, "a template", MB)
    return templates


def _sandbox(templates: dict[str, str]) -> jinja2.Environment:
    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.DictLoader(templates),
        autoescape=True,
        finalize=_escape_printed_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "code": escape.code,
        "cell": escape.cell,
        "fence": escape.fence,
        "link": escape.link,
        "ref": _issue_reference,
        "plural": plural,
        "thousands": "{:,}".format,
    }
    return environment


def _escape_printed_value(value: object) -> Markup:
    if isinstance(value, Markup):
        return value
    if value is None:
        return Markup("")
    return escape.prose(value)


def _issue_reference(number: object) -> Markup:
    if isinstance(number, int):
        return Markup(f"#{number}")
    return Markup("")


@contextmanager
def _reporting_errors_in(name: str) -> Iterator[None]:
    try:
        yield
    except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        place = name
        if isinstance(error, jinja2.TemplateSyntaxError):
            place += f", line {error.lineno}"
        raise UsageError(f"The template {place} fails: {error}. See docs/templates.md.") from error
