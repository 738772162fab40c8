import sys
from pathlib import Path

import pytest

EXAMPLE_DIR = Path(__file__).parents[3] / "examples" / "whisper"
sys.path.insert(0, str(EXAMPLE_DIR))


@pytest.fixture(scope="session")
def recording():
    return EXAMPLE_DIR / "speech.wav"
