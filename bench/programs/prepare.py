"""Fills the cache with the programs' packages, their models, and speech for them to hear."""

import importlib
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

from bench.programs.jobs import FOLDER, PACKAGES, SPEECH, SPEECH_RATE, TEXT, VOICE, WHISPER, start_piper

REQUIREMENTS = Path(__file__).resolve().parents[2] / "requirements" / "programs.txt"
RECIPE = FOLDER / "recipe.txt"


def recipe() -> str:
    """What the files are made from. They are made again when this changes."""
    return f"{REQUIREMENTS.read_text()}{TEXT}\n"


def is_prepared() -> bool:
    """Whether the files are in the cache and up to date."""
    return RECIPE.exists() and RECIPE.read_text() == recipe()


def prepare() -> None:
    """Writes every file, and the recipe last."""
    print(f"Preparing {FOLDER}", file=sys.stderr)
    shutil.rmtree(FOLDER, ignore_errors=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    subprocess.run([*pip, "--target", PACKAGES, "--requirement", REQUIREMENTS], check=True)
    sys.path.insert(0, str(PACKAGES))

    download = importlib.import_module("huggingface_hub").hf_hub_download
    for name in (VOICE.name, f"{VOICE.name}.json"):
        shutil.copyfile(download("rhasspy/piper-voices", f"en/en_US/ljspeech/medium/{name}"), FOLDER / name)
    spoken = start_piper()()
    count = len(spoken["sound"]) * SPEECH_RATE // int(spoken["rate"])
    resampled = np.fft.irfft(np.fft.rfft(spoken["sound"], norm="forward"), count, norm="forward")
    np.save(SPEECH, resampled.astype(np.float32))

    export = importlib.import_module("optimum.exporters.onnx").main_export
    with warnings.catch_warnings(action="ignore"):
        export("openai/whisper-tiny", WHISPER, task="automatic-speech-recognition-with-past", do_validation=False)
    RECIPE.write_text(recipe())


if __name__ == "__main__":
    prepare()
