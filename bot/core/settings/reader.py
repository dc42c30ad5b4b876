"""Reading the settings file, with errors that name the line and the key."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from bot.core.errors import UsageError
from bot.core.settings.schema import Settings
from bot.core.system.files import MB
from bot.core.system.text import read_text

T = TypeVar("T")

_DEFAULT_PATHS = (Path(".github/migraphx-triage.yml"), Path(".github/migraphx-triage.yaml"))
_MOST_VALUES = 200_000  # YAML aliases can make a small file expand without end
_LEAST_SCORE = 60  # the similarity, out of 100, that a word needs to be suggested

_WHOLE_NUMBER = re.compile(r"[-+]?\d{1,18}")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")

# msgspec's errors name types as programmers do. Our messages use these words for them.
_TYPE_NAME = re.compile(r"`(?P<name>\w+)( \| null)?`")
_PLAIN_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "array": "a list",
    "object": "keys and values",
}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence to append to an error message, or the empty string if no choice is close."""
    from rapidfuzz import fuzz, process

    best = process.extractOne(word, list(choices), scorer=fuzz.ratio, processor=str.lower, score_cutoff=_LEAST_SCORE)
    if not best:
        return ""
    return f" Did you mean {best[0]!r}?"


def load_settings(path: Path | None) -> Settings:
    path = path or next(filter(Path.exists, _DEFAULT_PATHS), None)
    if path is None:
        return Settings()
    root = _parse_yaml(path)
    if root is None:
        return Settings()
    values = _SettingsReader(path).read(root, inspect.type_info(Settings), key="", annotation=Settings)
    return msgspec.convert(values, Settings)


def _parse_yaml(path: Path) -> yaml.Node | None:
    """Return the file's tree of nodes, which know their lines. An empty file has none."""
    text = read_text(path, "the settings", MB)
    text = text.replace("\xa0", " ")  # pasting from a web page leaves no-break spaces
    try:
        root: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Indent with spaces, and quote text that starts with * or @ or holds ': '."
        raise UsageError(f"{path}, line {line}: not valid YAML: {error.problem}. {advice}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path}: not valid YAML: {error}. Check that this is the settings file.") from error
    return root


class _SettingsReader:
    """Walks YAML nodes beside the settings' types, so that each mistake is found while its line is known.

    In every method, `key` is the dotted path to the node, such as `issues.label`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._values_read = 0

    def read(self, node: yaml.Node, expected: inspect.Type, key: str, annotation: object = None) -> object:
        """Read a node as the expected type, and check the value against the bounds in `annotation`, if any."""
        self._values_read += 1
        if self._values_read > _MOST_VALUES:
            raise self._error(node, key, f"the settings hold over {_MOST_VALUES:,} values. Use a model list file.")
        value = self._convert(node, expected, key)
        if annotation is not None:
            try:
                msgspec.convert(value, annotation)
            except msgspec.ValidationError as error:
                raise self._error(node, key, f"{_in_plain_words(error, value)}. See docs/settings.md.") from error
        return value

    def _convert(self, node: yaml.Node, expected: inspect.Type, key: str) -> object:
        if isinstance(expected, inspect.Metadata):
            return self._convert(node, expected.type, key)
        if isinstance(expected, inspect.StructType):
            return self._read_section(node, expected, key)
        if isinstance(expected, inspect.ListType):
            return self._read_list(node, expected, key)
        if isinstance(expected, inspect.DictType):
            return self._read_dict(node, expected, key)
        if isinstance(expected, inspect.UnionType) and isinstance(node, yaml.SequenceNode):
            return [self.read(item, inspect.AnyType(), key) for item in node.value]

        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, key, "expected a single value here. Quote it if it holds ': ' or brackets.")
        if isinstance(expected, inspect.LiteralType):
            return self._read_choice(node, expected, key)
        if isinstance(expected, inspect.StrType):
            return node.value
        return _parse_scalar(node.value)

    def _read_list(self, node: yaml.Node, expected: inspect.ListType, key: str) -> list[object]:
        """Read a list. A single value stands for a list of one."""
        items = [node]
        if isinstance(node, yaml.SequenceNode):
            items = node.value
        return [self.read(item, expected.item_type, key) for item in items if not _is_null(item)]

    def _read_dict(self, node: yaml.Node, expected: inspect.DictType, key: str) -> dict[object, object]:
        entries = self._entries(node, key, partial(self.read, expected=expected.key_type, key=key))
        return {name: self.read(value, expected.value_type, f"{key}.{written}") for name, written, value in entries}

    def _read_choice(self, node: yaml.ScalarNode, expected: inspect.LiteralType, key: str) -> str:
        text: str = node.value
        word = text.strip().lower()
        choices = [str(choice) for choice in expected.values]
        if word not in choices:
            hint = did_you_mean(text, choices)
            raise self._error(node, key, f"{text!r} is not one of {', '.join(choices)}.{hint}")
        return word

    def _read_section(self, node: yaml.Node, expected: inspect.StructType, key: str) -> dict[str, Any]:
        fields = {field.encode_name: field for field in expected.fields}
        annotations = {field.encode_name: field.type for field in msgspec.structs.fields(expected.cls)}
        values: dict[str, Any] = {}
        for name, _, value in self._entries(node, key, partial(self._field_name, known_names=list(fields), key=key)):
            if not _is_null(value):
                values[name] = self.read(value, fields[name].type, f"{key}.{name}".lstrip("."), annotations[name])

        for name, field in fields.items():
            if field.required and name not in values:
                raise self._error(node, key, f"this entry needs the key {name!r}.")
        if "pattern" in values:
            self._check_rule(node, key, pattern=values["pattern"], replacement=values.get("replace", ""))
        return values

    def _field_name(self, node: yaml.Node, known_names: list[str], key: str) -> str:
        """Read the name of a field, which may be written in any case, and with underscores for its hyphens."""
        written = str(node.value)
        name = written.strip().lower().replace("_", "-")
        if name not in known_names:
            hint = did_you_mean(name, known_names) or f" The keys here are: {', '.join(known_names)}."
            raise self._error(node, key, f"unknown key {written!r}.{hint}")
        return name

    def _check_rule(self, node: yaml.Node, key: str, pattern: str, replacement: str) -> None:
        try:
            re.compile(pattern).sub(replacement, "")
        except (re.error, IndexError) as error:
            raise self._error(node, key, f"bad regular expression or replacement: {error}.") from error

    def _entries(
        self, node: yaml.Node, key: str, read_name: Callable[[yaml.Node], T]
    ) -> Iterator[tuple[T, str, yaml.Node]]:
        """Yield each name of a mapping, as read and as written, with its value. No two may be the same once read."""
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, key, "expected keys and values here, such as `key: value`.")
        first_lines: dict[T, int] = {}
        for name_node, value in node.value:
            name = read_name(name_node)
            if name in first_lines:
                message = f"this key is set twice, first on line {first_lines[name]}. Keep one."
                raise self._error(name_node, f"{key}.{name}".lstrip("."), message)
            first_lines[name] = name_node.start_mark.line + 1
            yield name, name_node.value, value

    def _error(self, node: yaml.Node, key: str, message: str) -> UsageError:
        place = f"{self._path}, line {node.start_mark.line + 1}"
        if key:
            place += f", {key}"
        return UsageError(f"{place}: {message}")


def _in_plain_words(error: msgspec.ValidationError, value: object) -> str:
    message = _TYPE_NAME.sub(_plain_type_name, str(error))
    if message.startswith("Expected text matching regex"):
        return f"{value!r} is not allowed here"
    return message.partition(" - at ")[0]  # the rest is msgspec's path to the value, and our message has the key


def _plain_type_name(match: re.Match[str]) -> str:
    return _PLAIN_TYPE_NAMES.get(match["name"], match[0])


def _is_null(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _parse_scalar(text: str) -> bool | int | float | str:
    """Read a boolean or a number as people mean it. YAML 1.1 would read `1e-3` as text and `010` as eight."""
    word = text.strip().lower().replace("_", "")
    if word in ("true", "false"):
        return word == "true"
    if _WHOLE_NUMBER.fullmatch(word):
        return int(word)
    if _NUMBER.fullmatch(word):
        return float(word)
    return text
