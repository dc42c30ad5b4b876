import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.settings.schema import UserRule
from bot.signatures.fingerprint import Signer
from bot.signatures.matching import assign

sign = Signer()
FRONT_ENDS = (
    "terminate called after throwing an instance of 'migraphx::version_2_14_0::exception'\n  what():  {}\nAborted",
    "migraphx_parse_onnx: Error: {}\nFailed to call function",
    'Traceback (most recent call last):\n  File "t.py", line 2, in <module>\nRuntimeError: {}',
    "MIGraphX Error: {}\nFail: [ONNXRuntimeError] : 1 : FAIL : Failed to call function",
    "2026-01-05T10:00:00.1234567Z \x1b[31m##[error]RuntimeError: {}\x1b[0m\r\n",
)
OPERATORS = ("Attention", "QAttention", "Log1p", "Log", "Expm1", "Col2Im", "LSTM", "DynamicQuantizeLSTM", "DFT", "STFT")
words = st.text("abcdefghijklmnopqrstuvwxyz", min_size=1, max_size=8)
noise = st.fixed_dictionaries(
    {
        "folder": st.lists(words, min_size=1, max_size=4).map("/".join),
        "line": st.integers(1, 9999),
        "function": st.sampled_from(["parse_graph: ", "parse: ", "operator(): ", ""]),
        "address": st.integers(1, 2**48).map(hex),
        "shape": st.lists(st.integers(0, 5000).map(str), min_size=1, max_size=5).map(", ".join),
        "tensor": st.tuples(words, st.sampled_from(["{}.weight", "/model/{}/Add_output_0", "onnx::{}_12"])).map(
            lambda pair: pair[1].format(pair[0])
        ),
        "front_end": st.sampled_from(FRONT_ENDS),
    }
)
MESSAGES = (
    "Unknown operator: {operator}",
    "{operator}: cannot read {tensor} of shape {{{shape}}} at {address}",
    'PARSE_{operator}: the input "{tensor}" has {line} elements in /{folder}/weights.bin',
)


def log_of(message, operator, varied):
    text = message.format(operator=operator, **varied)
    return varied["front_end"].format("/{folder}/src/onnx/parser.cpp:{line}: {function}".format(**varied) + text)


def signatures(*messages):
    prints = [sign(text if "\n" in text else f"RuntimeError: src/onnx/x.cpp:9: parse: {text}") for text in messages]
    matches = assign(prints)
    return [matches[item.id].signature for item in prints]


@given(st.sampled_from(MESSAGES), st.sampled_from(OPERATORS), noise, noise)
def test_noise_and_front_ends_never_change_a_fingerprint(message, operator, one, other):
    assert sign(log_of(message, operator, one)).id == sign(log_of(message, operator, other)).id


@given(st.sampled_from(MESSAGES), noise)
def test_another_operator_is_another_signature(message, varied):
    assert len(set(signatures(*(log_of(message, name, varied) + "\n" for name in OPERATORS)))) == len(OPERATORS)


REWORDED = (
    ("then and else sub_grahps must have same output shapes", "then and else sub_graphs must have same output shapes"),
    ("Pooling: can't handle a window that exceeds the image", "Pooling: cannot handle window that exceeds the image"),
    ("the frobnicator ran dry while folding the widget table", "the frobnicator ran dry while folding widget tables"),
    ("Slice: steps of the axes are unsupported", "Slice: steps of the axes are currently not supported"),
)
DISTINCT = (
    ("PARSE_RANGE: start arg dynamic shape is not supported", "PARSE_RANGE: limit arg dynamic shape is not supported"),
    ("no kernel is registered for Attention on this target", "no kernel is registered for QAttention on this target"),
    ("Attention: a 2D mask must have the batch first", "Attention: a 3D mask must have the batch first"),
    ("Copy from gpu failed: invalid argument", "Copy to gpu failed: invalid argument"),
    ("Split: a dynamic axis with the attribute is unsupported", "Split: a dynamic axis with the input is unsupported"),
    ("concat: shapes are not packed", "concat: shapes are packed"),
    ("rocBLAS call failed with status 8", "rocBLAS call failed with status 11"),
    ("Prototensor data type 8 not supported", "Prototensor data type 14 not supported"),
    ('Resize: mode "cubic" is not supported', 'Resize: mode "area" is not supported'),
)


@pytest.mark.parametrize("pair", REWORDED)
def test_a_reworded_message_keeps_its_signature_with_no_rule(pair):
    assert sign(pair[0]).id != sign(pair[1]).id
    assert len(set(signatures(*pair))) == 1


@pytest.mark.parametrize("pair", DISTINCT)
def test_defects_that_look_alike_stay_apart(pair):
    assert len(set(signatures(*pair))) == 2


@given(st.permutations([message for pair in REWORDED + DISTINCT for message in pair]))
def test_the_order_of_the_logs_does_not_matter(messages):
    assert dict(zip(messages, signatures(*messages), strict=True)) == dict(
        zip(sorted(messages), signatures(*sorted(messages)), strict=True)
    )


def test_matches_do_not_chain():
    first = "the planner gave up folding the table"
    steps = signatures(first, f"{first} again", f"{first} again today")
    assert steps[0] == steps[1] != steps[2]


def test_a_known_signature_anchors_a_new_wording_and_keeps_its_id():
    old, new = (sign(message) for message in reversed(REWORDED[1]))
    assert assign([new], {old.id: "kept"}, [(old, "kept")])[new.id].signature == "kept"


def test_every_symptom_at_one_operator_is_one_signature_and_reduce_is_one_family():
    symptoms = ("Segmentation fault", "free(): invalid pointer", "std::bad_alloc", "FAILED: net.onnx")
    at = "{}\nmigraphx-triage: operator at fault: {}\n".format
    found = signatures(*(at(symptom, name) for symptom in symptoms for name in ("ReduceMax", "ReduceSum")))
    assert len(set(found)) == 1
    assert signatures(at(symptoms[0], "Pad")) != found[:1]


def test_a_user_s_rule_goes_first():
    own = Signer([UserRule(r"job \w+ of 12", "a job")])
    assert own("RuntimeError: job alpha of 12 broke") == own("RuntimeError: job beta of 12 broke")
    assert sign("RuntimeError: job alpha of 12 broke") != sign("RuntimeError: job beta of 12 broke")
