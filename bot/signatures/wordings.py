"""Messages that releases word differently, and that fuzzy matching rightly keeps apart. Each gets one wording."""

import re

_STANDARD_WORDINGS = {
    # MIGraphX
    r"CONCAT: (?:Non-axis dimensions should match|all input dimensions should match in axis).*": (
        "CONCAT: all input dimensions should match along axis 0"
    ),
    r"DOT: inner dimensions (?:do not match|are not compatible)": "DOT: static inner dimensions do not match",
    r"DOT: (?:batch size of A and B mismatch|outer dimensions of A and B are not compatible)": (
        "DOT: static outer dimensions of A and B mismatch"
    ),
    r"QUANT_DOT: inner dimensions are not compatible": "QUANT_DOT: inner dimensions do not match",
    r"QUANT_DOT: outer dimensions of A and B mismatch": "QUANT_DOT: batch size of A and B mismatch",
    r"squeeze axis dimension should be equal": "SQUEEZE: static axis dimension should be equal",
    r"deconvolution: ": "CONVOLUTION_BACKWARDS: ",
    r"Failed reading onnx file\.?$": "PARSE_FROM: Failed reading onnx file: model.onnx",
    r"PARSE_RESIZE: specified output size does not match": "PARSE_RESIZE: specified output size's rank does not match",
    r"NonMaxSuppression: dimension mismatch between first and second input": (
        "NonMaxSuppression: spatial dimension mismatch between boxes and scores input"
    ),
    # ONNX Runtime
    r"(?:(?:\w+: )?Missing (?:required input|Input): |Required inputs \(|Model requires \d+ inputs\. Input Feed).*": (
        "Required inputs are missing from the input feed"
    ),
    r"Invalid input name:": "Invalid Feed Input Name:",
    r"Unknown model file format version\.?$": "Unsupported model IR version: 0, max supported IR version: 0",
    r"(?:(?:filesystem error: cannot get file size|file_size): (?:No such file|The system cannot find)"
    r"|.{0,600} should be stored in .{1,600}, but it doesn't exist"
    r"|(?:Deserialize tensor .{1,300} failed\.)?(?:GetFileLength for |open file ).{1,600} fail(?:ed)?[:,] ?"
    r"(?:Invalid fd|No such file|open file|errcode = 2)"
    r"|External data path (?:validation failed.{1,600}|)does not exist).*": (
        "The model's external data file doesn't exist"
    ),
}
_PATTERNS = {re.compile(pattern): wording for pattern, wording in _STANDARD_WORDINGS.items()}
ANY_VARIANT = re.compile(f"^(?:{'|'.join(_STANDARD_WORDINGS)})")


def standard_wording(match: re.Match[str]) -> str:
    return next(wording for pattern, wording in _PATTERNS.items() if pattern.match(match.string))
