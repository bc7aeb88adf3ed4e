import pytest

from tests import forked_bot
from tests.projects import CLOCK, Project, python_path


@pytest.fixture(scope="session", autouse=True)
def one_thread(tmp_path_factory):
    """Tests run side by side, so a timing on all cores would wait in vain for a quiet machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        with forked_bot.servers(tmp_path_factory.mktemp("servers")):
            yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="module")
def simulated_clock():
    """Every worker of the module measures exactly what `spin` was asked for. Request it in `pytestmark`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", python_path(CLOCK))
        yield
