import struct

import numpy as np
import pytest
import soundfile
from audio import AudioError, read_wav

RATE = 16_000


def tone(rate, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(rate // 2) / rate)


def assert_is_tone(samples, tolerance=2e-3):
    assert samples.dtype == np.float32
    # The resampling filter fades in and out, and block codecs pad the end.
    middle = slice(200, RATE // 2 - 200)
    np.testing.assert_allclose(samples[middle], tone(RATE)[middle], atol=tolerance)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "sound.wav"


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 32000, 44100, 48000, 96000, 192000])
def test_rates(path, rate):
    soundfile.write(path, tone(rate), rate)
    samples = read_wav(path, RATE)
    assert abs(len(samples) - RATE // 2) <= 1
    assert_is_tone(samples)


def test_what_is_too_high_for_the_new_rate_is_removed(path):
    soundfile.write(path, tone(48000) + tone(48000, hertz=12000) / 2, 48000)
    assert_is_tone(read_wav(path, RATE))


@pytest.mark.parametrize(
    ("subtype", "tolerance"),
    [
        ("PCM_U8", 1e-2),
        ("PCM_16", 1e-4),
        ("PCM_24", 1e-6),
        ("PCM_32", 1e-6),
        ("FLOAT", 1e-6),
        ("DOUBLE", 1e-6),
        ("ULAW", 2e-2),
        ("ALAW", 2e-2),
        ("IMA_ADPCM", 3e-2),
        ("MS_ADPCM", 3e-2),
    ],
)
def test_sample_formats(path, subtype, tolerance):
    soundfile.write(path, tone(RATE), RATE, subtype)
    assert_is_tone(read_wav(path, RATE), tolerance)


@pytest.mark.parametrize("options", [{"format": "WAVEX"}, {"format": "RF64"}, {"endian": "BIG"}])
def test_containers(path, options):
    soundfile.write(path, tone(RATE), RATE, "PCM_24", **options)
    assert_is_tone(read_wav(path, RATE))


def test_stereo_is_averaged(path):
    noise = tone(44100, hertz=1000) / 2
    soundfile.write(path, np.stack([tone(44100) + noise, tone(44100) - noise], axis=1), 44100)
    assert_is_tone(read_wav(path, RATE))


def test_a_streamed_file_has_no_sizes_in_its_header(path):
    soundfile.write(path, tone(RATE), RATE)
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert_is_tone(read_wav(path, RATE))


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64"])
def test_a_truncated_file_is_refused(path, kind):
    soundfile.write(path, tone(RATE), RATE, format=kind)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(AudioError, match="is truncated"):
        read_wav(path, RATE)


def test_metadata_is_not_taken_for_samples(path):
    soundfile.write(path, tone(RATE), RATE)
    data = path.read_bytes()
    odd_chunk = b"note" + struct.pack("<I", 3) + b"abc\0"
    body = data[8:36] + odd_chunk + data[36:] + odd_chunk
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    samples = read_wav(path, RATE)
    assert len(samples) == RATE // 2
    assert_is_tone(samples)


@pytest.mark.parametrize(
    ("samples", "rate", "options", "message"),
    [
        (np.zeros((100, 6)), RATE, {}, "has 6 channels"),
        (np.zeros(100), 100, {}, "has a rate of 100 Hz"),
        (np.zeros(100), 10**6, {}, "has a rate of 1000000 Hz"),
        (np.zeros(0), RATE, {}, "holds no samples"),
        (np.array([0, np.nan]), RATE, {"subtype": "FLOAT"}, "holds samples that are infinite or"),
        (np.zeros(100), RATE, {"format": "FLAC"}, "is in FLAC format"),
    ],
)
def test_unsuitable_audio(path, samples, rate, options, message):
    soundfile.write(path, samples, rate, **options)
    with pytest.raises(AudioError, match=f"sound.wav {message}"):
        read_wav(path, RATE)


@pytest.mark.parametrize("content", [b"", b"some words", b"RIFF\x24\0\0\0WAVEfmt \x10\0"])
def test_not_audio(path, content):
    path.write_bytes(content)
    with pytest.raises(AudioError, match=r"sound\.wav is not a readable WAV file"):
        read_wav(path, RATE)


def test_not_a_file(path):
    with pytest.raises(AudioError, match=r"cannot read .*sound\.wav: No such file"):
        read_wav(path, RATE)
    with pytest.raises(AudioError, match="Is a directory"):
        read_wav(path.parent, RATE)
