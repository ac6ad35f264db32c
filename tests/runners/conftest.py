import pytest

from ..conftest import need
from ..support import flink as cluster
from ..support import tools


@pytest.fixture(scope="session")
def flink():
    need(lambda: tools.jars(tools.FLINK), "Flink")
    with cluster.flink() as running:
        yield running


@pytest.fixture
def fail_once(monkeypatch):
    """Makes a method fail once, before or after it acts. Loopback workers run in this process."""
    waiting = set()

    def arrange(kind, name, when, after=False):
        original = getattr(kind, name)
        waiting.add(fault := f"{kind.__name__}.{name} {after}")

        def failing(*arguments, **keywords):
            answer = original(*arguments, **keywords) if after else None
            if fault in waiting and when(*arguments, **keywords):
                waiting.discard(fault)
                raise RuntimeError(f"injected fault in {fault}")
            return answer if after else original(*arguments, **keywords)

        monkeypatch.setattr(kind, name, failing)

    yield arrange
    assert not waiting, "these faults never happened"
