import pytest

from wayseal_ml.speaker import Speakers
from wayseal_ml.speaker.background import shipped
from wayseal_ml.speaker.encoder import Encoder
from wayseal_protocol.errors import Unavailable


@pytest.fixture(scope="session")
def encoder():
    try:
        return Encoder(shipped().mel)
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def commands(data, encoder):
    return data / "speech" / "commands"


@pytest.fixture(scope="session")
def pair(commands):
    names = {"Ana": "01", "Bo": "02"}
    return Speakers.enroll({name: sorted((commands / "enroll" / n).glob("*_01.flac")) for name, n in names.items()})


@pytest.fixture(scope="session")
def command(commands, pair):
    """Ana's best command, which she did not enrol with."""
    return max(sorted((commands / "test" / "01").iterdir()), key=lambda clip: pair.identify(clip).score)
