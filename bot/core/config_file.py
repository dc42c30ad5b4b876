"""Reading the settings file, with errors that name the line and the key."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from bot.core.config import Settings
from bot.core.errors import UsageError
from bot.core.files import MB, read_text

DEFAULT_PATH = Path(".github/migraphx-triage.yml")
_MOST_VALUES = 200_000  # YAML aliases can make a small file expand without end
_WORDS = {"str": "text", "int": "a whole number", "float": "a number", "array": "a list", "object": "keys and values"}


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    from rapidfuzz import fuzz, process

    best = process.extractOne(word, list(choices), scorer=fuzz.ratio, processor=str.lower, score_cutoff=60)
    return f" Did you mean {best[0]!r}?" if best else ""


def load_settings(path: Path | None) -> Settings:
    if path is None:
        path = next((found for found in (DEFAULT_PATH, DEFAULT_PATH.with_suffix(".yaml")) if found.exists()), None)
        if path is None:
            return Settings()
    try:
        text = read_text(path, "the settings", MB).replace("\xa0", " ")  # as pasted from a web page
        root = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = "Indent with spaces, and quote text that starts with * or @ or holds ': '."
        raise UsageError(f"{path}, line {line}: not valid YAML: {error.problem}. {advice}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path}: not valid YAML: {error}. Check that this is the settings file.") from error
    if root is None:
        return Settings()
    return msgspec.convert(_Reader(path).read(root, inspect.type_info(Settings), Settings, ""), Settings)


class _Reader:
    """Walks YAML nodes beside the settings' types, so that each fault is met while its line is known."""

    def __init__(self, path: Path) -> None:
        self.path, self.values = path, 0

    def fault(self, node: yaml.Node, key: str, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {node.start_mark.line + 1}{f', {key}' if key else ''}: {message}")

    def read(self, node: yaml.Node, kind: inspect.Type, annotation: Any, key: str) -> Any:
        """`annotation`, where there is one, holds the bounds to check once the value has been read."""
        self.values += 1
        if self.values > _MOST_VALUES:
            raise self.fault(node, key, f"the settings hold over {_MOST_VALUES:,} values. Use a model list file.")
        value = self.convert(node, kind, key)
        if annotation is not None:
            try:
                msgspec.convert(value, annotation)
            except msgspec.ValidationError as error:
                message = re.sub(r"`(\w+)( \| null)?`", lambda word: _WORDS.get(word[1], word[0]), str(error))
                message = re.sub(r"Expected text matching regex .*", f"{value!r} is not allowed here", message)
                raise self.fault(node, key, f"{message.split(' - at ')[0]}. See docs/settings.md.") from error
        return value

    def convert(self, node: yaml.Node, kind: inspect.Type, key: str) -> Any:
        if isinstance(kind, inspect.Metadata):
            return self.convert(node, kind.type, key)
        if isinstance(kind, inspect.StructType):
            return self.section(node, kind, key)
        if isinstance(kind, inspect.ListType):
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return [self.read(item, kind.item_type, None, key) for item in items if not _empty(item)]
        if isinstance(kind, inspect.DictType):
            return {
                self.read(name, kind.key_type, None, key): self.read(item, kind.value_type, None, f"{key}.{name.value}")
                for name, item in self.pairs(node, key)
            }
        if isinstance(kind, inspect.UnionType) and isinstance(node, yaml.SequenceNode):
            return [self.read(item, inspect.AnyType(), None, key) for item in node.value]
        if not isinstance(node, yaml.ScalarNode):
            raise self.fault(node, key, "expected a single value here. Quote it if it holds ': ' or brackets.")
        text: str = node.value
        if isinstance(kind, inspect.LiteralType):
            choices = [str(choice) for choice in kind.values]
            if (word := text.strip().lower()) not in choices:
                hint = did_you_mean(text, choices)
                raise self.fault(node, key, f"{text!r} is not one of {', '.join(choices)}.{hint}")
            return word
        return text if isinstance(kind, inspect.StrType) else _scalar(text)

    def pairs(self, node: yaml.Node, key: str) -> list[tuple[yaml.Node, yaml.Node]]:
        if not isinstance(node, yaml.MappingNode):
            raise self.fault(node, key, "expected keys and values here, such as `key: value`.")
        return [(name, item) for name, item in node.value]

    def section(self, node: yaml.Node, kind: inspect.StructType, key: str) -> dict[str, Any]:
        fields = {field.encode_name: field for field in kind.fields}
        annotations = {field.encode_name: field.type for field in msgspec.structs.fields(kind.cls)}
        values: dict[str, Any] = {}
        for name_node, item in self.pairs(node, key):
            name = str(name_node.value).strip().lower().replace("_", "-")
            if name not in fields:
                hint = did_you_mean(name, fields) or f" The keys here are: {', '.join(fields)}."
                raise self.fault(name_node, key, f"unknown key {str(name_node.value)!r}.{hint}")
            full = f"{key}.{name}".lstrip(".")
            if name in values:
                raise self.fault(name_node, full, "this key is set twice. Keep one.")
            if not _empty(item):
                values[name] = self.read(item, fields[name].type, annotations[name], full)
        for name, field in fields.items():
            if field.required and name not in values:
                raise self.fault(node, key, f"this entry needs the key {name!r}.")
        if "pattern" in values:
            try:
                re.compile(values["pattern"]).sub(values.get("replace", ""), "")
            except (re.error, IndexError) as error:
                raise self.fault(node, key, f"bad regular expression or replacement: {error}.") from error
        return values


def _empty(node: yaml.Node) -> bool:
    return node.tag.endswith(":null")


def _scalar(text: str) -> bool | int | float | str:
    """YAML 1.1 would read `1e-3` as text and `010` as eight; people mean neither."""
    word = text.strip().lower().replace("_", "")
    if word in ("true", "false"):
        return word == "true"
    if re.fullmatch(r"[-+]?\d{1,18}", word):
        return int(word)
    return float(word) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", word) else text
