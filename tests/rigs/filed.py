"""Reading what `run --out out` has filed."""

from pathlib import Path


def issues():
    """The text of each defect's issue, without the dashboard."""
    return [text for path in sorted(Path("out/issues").glob("*.md")) if "### Reproduce" in (text := path.read_text())]
