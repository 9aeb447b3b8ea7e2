import pytest

from tests.demo.local import Local


@pytest.fixture
def local(spawn, tmp_path):
    """`local("demo")` starts a command on a free port. Its temporary files go in the test's `tmp` folder."""
    (tmp_path / "tmp").mkdir()

    def start(*arguments, **env):
        return Local(spawn(*arguments, JOBYARD_PORT="0", TMPDIR=str(tmp_path / "tmp"), **env), tmp_path)

    return start
