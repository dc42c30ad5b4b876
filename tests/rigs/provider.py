"""A stand-in for ONNX Runtime's MIGraphX provider, as of about 1.21, over the real CPU provider.

Tests copy it to a folder on the worker's path, as sitecustomize.py. With the plugin's package beside it, it has no
built-in provider, and acts as onnxruntime-ep-migraphx does.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import onnxruntime

PROVIDER, CPU = "MIGraphXExecutionProvider", "CPUExecutionProvider"
IS_PLUGIN = Path(__file__).with_name("onnxruntime_ep_migraphx.py").exists()
_STARTED_AS = os.getpid()
_OPTIONS = {"migraphx_fp16_enable": ("True", "true", "False", "false")}


class _Session(onnxruntime.InferenceSession):
    def __init__(self, path, options, providers):
        if IS_PLUGIN:
            assert providers is None
            given = options.given
        else:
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


class _Options(onnxruntime.SessionOptions):
    def add_provider_for_devices(self, devices, given):
        assert [device.ep_name for device in devices] == [PROVIDER]
        self.given = given


def _register(name, path):
    assert os.getpid() != _STARTED_AS, "HIP does not survive a fork"
    assert path.endswith("libmigraphx-ep.so")
    _devices.append(SimpleNamespace(ep_name=name))


_devices = [SimpleNamespace(ep_name=CPU)]
onnxruntime.InferenceSession = _Session
if IS_PLUGIN:
    onnxruntime.SessionOptions = _Options
    onnxruntime.register_execution_provider_library = _register
    onnxruntime.get_ep_devices = lambda: _devices
else:
    onnxruntime.get_available_providers = lambda: [PROVIDER, CPU]
