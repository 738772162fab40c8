"""Reads a WAV file as one channel at the rate that a model expects."""

import re
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from scipy.signal import resample_poly

WAV_FORMATS = ("WAV", "WAVEX", "RF64")
LOWEST_RATE = 4_000
HIGHEST_RATE = 384_000
STREAMED = 0x7FFF_0000  # A recorder that cannot go back to its header claims at least this size.


class AudioError(Exception):
    """A file that cannot be transcribed. The message names it and says why."""


def read_wav(path: Path, rate: int) -> NDArray[np.float32]:
    """The samples of a mono or stereo WAV file, at `rate` per second and with full scale at 1."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            _check_header(path, sound)
            file_rate = sound.samplerate
            frames = sound.read(sound.frames, dtype="float32", always_2d=True)
    except OSError as error:
        raise AudioError(f"cannot read {path}: {error.strerror}") from error
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{path} is not a readable WAV file: {error.error_string}") from error

    if len(frames) == 0:
        raise AudioError(f"{path} holds no samples, according to its header")
    if not np.isfinite(frames).all():
        raise AudioError(f"{path} holds samples that are infinite or NaN")
    return np.asarray(resample_poly(frames.mean(axis=1), rate, file_rate), dtype=np.float32)


def _check_header(path: Path, sound: soundfile.SoundFile) -> None:
    if sound.format not in WAV_FORMATS:
        raise AudioError(f"{path} is in {sound.format} format; convert it to WAV")
    if _is_truncated(sound):
        raise AudioError(f"{path} is truncated: its header promises more samples than it holds")
    if sound.channels > 2:
        raise AudioError(f"{path} has {sound.channels} channels; mix it down to mono or stereo")
    if not LOWEST_RATE <= sound.samplerate <= HIGHEST_RATE:
        raise AudioError(
            f"{path} has a rate of {sound.samplerate} Hz; "
            f"it must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz"
        )


def _is_truncated(sound: soundfile.SoundFile) -> bool:
    """libsndfile reads what is there, and notes the rest only in its log."""
    if sizes := re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE):
        return int(sizes[2]) < int(sizes[1]) < STREAMED
    promised = re.search(r"'ds64' chunk of (\d+)", sound.extra_info)
    return promised is not None and int(promised[1]) > sound.frames
