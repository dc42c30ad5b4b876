"""Rendering Markdown templates in Jinja's sandbox. Any value that a template prints is escaped as prose."""

import re
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup

from bot.core.config_file import did_you_mean
from bot.core.console import plural
from bot.core.errors import UsageError
from bot.core.files import MB, read_text, shipped
from bot.core.records import digest
from bot.reports import escape

_MOST_ROWS = 64


def _printed(value: object) -> Markup:
    return value if isinstance(value, Markup) else escape.prose("" if value is None else value)


def _reference(number: object) -> Markup:
    return Markup(f"#{number}" if isinstance(number, int) else "")


class Templates:
    def __init__(self, folder: str = "") -> None:
        built_in = {path.name: path.read_text() for path in shipped("templates").glob("*.j2")}
        own = {}
        if folder and not Path(folder).is_dir():
            raise UsageError(f"issues.templates names {folder}, which is not a folder. Correct it, or remove it.")
        for path in sorted(Path(folder).glob("*.j2")) if folder else ():
            if path.name not in built_in and not path.name.startswith("_"):
                raise UsageError(
                    f"{path} replaces no template.{did_you_mean(path.name, built_in)} See docs/templates.md."
                )
            own[path.name] = read_text(path, "a template", MB)
        self.style = digest(own) if own else ""
        self._jinja = ImmutableSandboxedEnvironment(
            loader=jinja2.DictLoader(
                {**built_in, **{f"default/{name}": text for name, text in built_in.items()}, **own}
            ),
            autoescape=True,
            finalize=_printed,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._jinja.filters |= {
            "code": escape.code,
            "cell": escape.cell,
            "fence": escape.fence,
            "link": escape.link,
            "ref": _reference,
            "plural": plural,
            "thousands": "{:,}".format,
        }
        for name in own:  # a syntax error must stop us before any write
            self._guarded(name, None)

    def _guarded(self, name: str, variables: dict[str, Any] | None) -> str:
        try:
            template = self._jinja.get_template(name)
            return template.render(variables) if variables is not None else ""
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
            raise UsageError(f"The template {name}{line} fails: {error}. See docs/templates.md.") from error

    def render(self, name: str, variables: dict[str, Any], room: int) -> str:
        """Lists are cut to `rows` items, ever fewer, until the text fits."""
        for rows in (_MOST_ROWS >> shift for shift in range(_MOST_ROWS.bit_length())):
            text = self._guarded(f"{name}.j2", {**variables, "rows": rows})
            # Even a template's own words may not open a marker.
            text = (
                re.sub(r"\n{3,}(?=[^ \n])", "\n\n", text)
                .strip()
                .replace("<!-- migraphx-triage", "<!--  migraphx-triage")
            )
            if len(text) <= room:
                return text
        return self._guarded("too-long.md.j2", {})[:room].strip()
