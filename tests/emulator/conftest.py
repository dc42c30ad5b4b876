import pytest

from tests.rigs import tools


@pytest.fixture
def installed(tmp_path, monkeypatch, _shared):
    """MIGraphX's GPU compiler. All tests share the translated kernels."""
    tools.system("cc")
    folder = tools.migraphx(gpu=True)
    (tmp_path / "cache/migraphx").symlink_to(folder)
    (_shared / "kernels").mkdir(exist_ok=True)
    (tmp_path / "cache/kernels").symlink_to(_shared / "kernels")
    monkeypatch.setenv("PATH", f"{folder}/bin", prepend=":")
    return folder
