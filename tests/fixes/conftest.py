import pytest

from tests.rigs import tools
from tests.rigs.history import History


@pytest.fixture
def history(tmp_path, warm_cache):
    tools.system("git")
    return History(tmp_path / "history", tools.migraphx())
