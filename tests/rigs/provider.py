"""A stand-in for ONNX Runtime's MIGraphX provider, as of about 1.21, over the real CPU provider.

Tests copy it to a folder on the worker's path, as sitecustomize.py.
"""

import json
from pathlib import Path

import onnxruntime

PROVIDER, CPU = "MIGraphXExecutionProvider", "CPUExecutionProvider"
_OPTIONS = {"migraphx_fp16_enable": ("True", "true", "False", "false")}


class _Session(onnxruntime.InferenceSession):
    def __init__(self, path, options, providers):
        (_, given), _ = providers
        self._loaded = all(value in _OPTIONS.get(name, ()) for name, value in given.items())
        super().__init__(path, options, providers=[CPU])

    def get_providers(self):
        """With an option that it does not know, ONNX Runtime falls back to the CPU."""
        return [PROVIDER, CPU] if self._loaded else [CPU]

    def end_profiling(self):
        """The provider takes every node but Det."""
        path = super().end_profiling()
        if path:
            events = json.loads(Path(path).read_text())
            for details in (event.get("args", {}) for event in events):
                if "provider" in details and details["op_name"] != "Det":
                    details["provider"] = PROVIDER
            Path(path).write_text(json.dumps(events))
        return path


onnxruntime.InferenceSession = _Session
onnxruntime.get_available_providers = lambda: [PROVIDER, CPU]
