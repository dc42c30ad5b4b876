"""migraphx-triage. These modules are internal: docs/architecture.md lists the public interface."""

import os

__version__ = "0.1.0"

# Both libraries read these on import, so they are set before any of our modules can import them.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
# Xet's downloader buffers whole gigabytes, and knows nothing of our limits on time.
os.environ.setdefault("HF_HUB_DISABLE_XET", "1")
