"""Writing the table of what both references run, by trying each version and type of each of ONNX's operators."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from onnx import defs

from bot.core.errors import ModelError
from bot.graphs.fuzz.building.builder import Generated, GraphBuilder
from bot.graphs.fuzz.building.dice import Dice, with_size
from bot.graphs.fuzz.building.schemas import NEWEST_OPSET, OLDEST_OPSET, TYPE_NAMES, schema_of
from bot.graphs.fuzz.building.values import TYPES
from bot.graphs.fuzz.operators.catalog import RECIPES, TABLE, Row, recipe_of
from bot.graphs.fuzz.writing import agreed_outputs
from bot.graphs.model.graph import RANDOM

_OPSETS = range(OLDEST_OPSET, NEWEST_OPSET + 1)
_OPSETS_BESIDE_OTHER_DOMAINS = range(19, NEWEST_OPSET + 1)  # onnx cannot convert a model that has their operators
_MOST_SEEDS = 300
_MODELS = 5
_LEAST_AGREED = 3


def survey() -> Iterator[Row]:
    standard = {schema.name for schema in defs.get_all_schemas_with_history() if not schema.domain}
    versions = [
        (operator, opsets)
        for operator in sorted((standard - RANDOM) | RECIPES.keys())
        for opsets in (_versions(operator) if operator in standard else [_OPSETS_BESIDE_OTHER_DOMAINS])
    ]
    with ProcessPoolExecutor() as pool:
        yield from filter(None, pool.map(survey_version, *zip(*versions, strict=True)))


def _versions(operator: str) -> Iterator[range]:
    """The opsets that each version of the operator lasts for."""
    version_in = {opset: schema.version for opset in _OPSETS if (schema := schema_of(operator, opset))}
    for _, group in itertools.groupby(version_in, version_in.get):
        opsets = list(group)
        yield range(opsets[0], opsets[-1] + 1)


def survey_version(operator: str, opsets: range) -> Row | None:
    dtypes = tuple(dtype for dtype in _types(operator, opsets[0]) if _runs(operator, opsets[0], dtype, empty=False))
    if not dtypes:
        return None
    return Row(operator, opsets, dtypes, takes_empty=_runs(operator, opsets[0], dtypes[0], empty=True))


def _types(operator: str, opset: int) -> list[str]:
    """The types that the operator's schema allows anywhere, or all if ONNX has no schema for it."""
    schema = schema_of(operator, opset)
    if schema is None:
        return list(TYPES)
    allowed = {name for constraint in schema.native.type_constraints for name in constraint.allowed_type_strs}
    return [dtype for dtype in TYPES if TYPE_NAMES[dtype] in allowed or dtype == "float32"]


def _runs(operator: str, opset: int, dtype: str, *, empty: bool) -> bool:
    """Whether the references agree on most of a few models. An empty tensor is odd enough to need all of them."""
    made = (_model(seed, operator, opset, dtype, empty=empty) for seed in range(_MOST_SEEDS))
    needed = _MODELS if empty else _LEAST_AGREED
    agreed = 0
    for tried, generated in enumerate(itertools.islice(filter(None, made), _MODELS), start=1):
        agreed += _is_agreed(generated)
        if agreed == needed or tried - agreed > _MODELS - needed:
            break
    return agreed == needed


def _model(seed: int, operator: str, opset: int, dtype: str, *, empty: bool) -> Generated | None:
    dice = Dice(seed)
    graph = GraphBuilder(seed, dice, opset)
    graph.is_thorough = True
    graph.allows_empty = empty
    shape = dice.shape(dice.between(1, 4))
    x = graph.input(with_size(shape, dice.axis(shape), 0) if empty else shape, dtype)
    result = graph.attempt(lambda graph, x: recipe_of(operator)(graph, x, operator), x)
    if result is None:
        return None
    graph.outputs.append(result)
    generated = graph.finish()
    return generated if not empty or x.name in generated.inputs else None


def _is_agreed(generated: Generated) -> bool:
    try:
        agreed_outputs(generated.model, generated.inputs, Path())
    except ModelError:
        return False
    return True


if __name__ == "__main__":
    TABLE.write_text("".join(f"{row}\n" for row in survey()), encoding="utf-8")
