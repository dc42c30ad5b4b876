"""Logs that are one defect though they read differently, and logs that read alike and are not."""

import pytest

from bot.signatures.fingerprint import Signer
from bot.signatures.matching import assign

ORT = "[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : "
THROW = "what():  /src/include/migraphx/op/any.hpp:71: compute_shape: "
AT_NODE = ORT + "Non-zero status code returned while running {} node. Name:'/a/b' Status Message: {}"
MIOPEN = "MIOpen(HIP): {}\nMIOpen Error: /src/hipoc/hipoc_program.cpp:286: Code object build failed. Source: conv.cpp"
GATED = "{} Client Error.\n\nCannot access gated repo for url https://hub.example/a/b."

ALIKE = {
    "a name in brackets": [ORT + f"Node {name}'s input 0 is empty" for name in ("(a|b_1x)", "(/x/y)", "()", "[head]")],
    "a path in brackets": [ORT + f"Cannot map ({name}) to memory" for name in ("/x/y.bin", "y.bin", "x/y.bin")],
    "a later warning": [
        f"Estimate failed: the input has too many axes\n{warning}"
        for warning in ("", "[WARN ] worker: run failed", "WARNING: could not flush", "a.py:3: UserWarning: not closed")
    ],
    "an exception's prefix": [
        f"{prefix}the tensor could not be read"
        for prefix in ("", "ValueError: ", "pkg.errors.ReadException: ", "[ERROR] Worker exception: ")
    ],
    "concat": [
        THROW + "CONCAT: Non-axis dimensions should match",
        THROW + "CONCAT: all input dimensions should match in axis 1",
        THROW + "CONCAT: all input dimensions should match along axis 2",
    ],
    "dot": [
        THROW + f"DOT: {words}: {{2, 3}} x {{4, 5}}"
        for words in ("inner dimensions do not match", "static inner dimensions do not match")
    ],
    "missing inputs": [
        ORT + "Missing required input: mask",
        "ValueError: Required inputs (['mask']) are missing from input feed (['x']).",
        "ValueError: Model requires 3 inputs. Input Feed contains 2",
        AT_NODE.format("Add", "Missing Input: mask"),
    ],
    "missing weights": [
        ORT + "filesystem error: cannot get file size: No such file or directory [a/b.data]",
        ORT + "Data of TensorProto ( tensor name: w) should be stored in b.data, but it doesn't exist.",
        ORT + "Deserialize tensor w failed.GetFileLength for ./b.data failed:Invalid fd was supplied: -1",
    ],
    "an error of the device": [
        AT_NODE.format("Relu", "HIP error hipErrorInvalidDeviceFunction:invalid device function"),
        AT_NODE.format("Cast", "HIP failure 98: invalid device function ; GPU=0 ; hostname=one ; expr=launch();"),
        "RuntimeError: HIP error: invalid device function",
    ],
    "a header that MIOpen lacks": [
        MIOPEN.format(f"Warning [BuildHip] {place}fatal error: 'limits' file not found")
        for place in ("/tmp/comgr-1/a.cpp:3:10: ", "In file included from b.cpp:1:\n/tmp/comgr-2/c.hpp:9:1: ")
    ],
    "a token without access": [GATED.format(403), "huggingface_hub.errors.GatedRepoError: 403 Client Error."],
    "no token": [GATED.format(401), "huggingface_hub.errors.GatedRepoError: 401 Client Error."],
}
APART = [
    MIOPEN.format("Warning [BuildHip] <inline asm>:14:20: error: not a valid operand."),
    MIOPEN.format("Warning [BuildOcl] error: invalid target ID 'gfx1151'"),
    MIOPEN.format("Error [SetIsaName] 'amd_comgr_set_isa_name(handle, isa)' gfx900:xnack-: INVALID_ARGUMENT (2)"),
    GATED.format(401) + "\nInvalid credentials in Authorization header",
    AT_NODE.format("Gather", "the axis is out of range"),
    AT_NODE.format("Slice", "the axis is out of range"),
    "KeyError: 'mask'",
    "IndexError: 'mask'",
]


def signatures(logs):
    fingerprints = [Signer()(log) for log in logs]
    matches = assign(fingerprints)
    return [matches[fingerprint.id].signature for fingerprint in fingerprints]


@pytest.mark.parametrize("logs", ALIKE.values(), ids=ALIKE)
def test_one_defect_has_one_signature(logs):
    assert len(set(signatures(logs))) == 1, [Signer()(log).text for log in logs]


def test_different_defects_have_different_signatures():
    logs = [*APART, *(logs[0] for logs in ALIKE.values())]
    assert len(set(signatures(logs))) == len(logs)


def test_miopen_s_failed_build_names_no_cause_by_itself():
    assert Signer()(MIOPEN.format("Error [BuildHip] comgr status = ERROR (1)")).kind == "unnamed"
