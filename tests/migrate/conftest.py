import pytest

from beam_s3sink import ConfigError
from beam_s3sink.migrate import read_configuration


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.fixture
def read(saved):
    return lambda name, text: read_configuration(saved(name, text))


@pytest.fixture
def refusal(read):
    def message(name, text):
        with pytest.raises(ConfigError) as caught:
            read(name, text)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return message
