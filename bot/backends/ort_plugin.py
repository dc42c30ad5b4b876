"""ONNX Runtime's MIGraphX provider as a plugin, which is its only form after ROCm 7.14."""

import importlib
from contextlib import suppress
from functools import cached_property
from typing import Any

from bot.backends.protocol import UnavailableError

PROVIDER = "MIGraphXExecutionProvider"


class ProviderPlugin:
    def __init__(self, ort: Any) -> None:
        with suppress(ImportError):  # AMD's wheel brings in the libraries that the plugin needs
            importlib.import_module("migraphx")
        try:
            self._package = importlib.import_module("onnxruntime_ep_migraphx")
        except ImportError as error:
            raise UnavailableError(f"this Python has no {PROVIDER}, in its onnxruntime or as a plugin") from error
        self._ort = ort

    @cached_property
    def device(self) -> Any:
        """Register the plugin, and return its first GPU. That starts HIP, so it must wait until after the fork."""
        try:
            for name, path in zip(self._package.get_ep_names(), self._package.get_library_paths(), strict=True):
                self._ort.register_execution_provider_library(name, path)
            devices = [device for device in self._ort.get_ep_devices() if device.ep_name == PROVIDER]
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            raise UnavailableError(f"the plugin of {PROVIDER} did not load: {error}") from error
        if not devices:
            raise UnavailableError(f"the plugin of {PROVIDER} finds no GPU")
        return devices[0]
