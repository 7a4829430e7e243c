"""What each program is asked to do. A new program is one function and one entry in `PROGRAMS`."""

import importlib
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.cases import CACHE, Arrays

FOLDER = CACHE / "programs"
PACKAGES = FOLDER / "packages"
VOICE = FOLDER / "en_US-ljspeech-medium.onnx"
WHISPER = FOLDER / "whisper-tiny"
SPEECH = FOLDER / "speech.npy"
SPEECH_RATE = 16_000
TEXT = (
    "A compiler reads a model once, and writes code for the machine that it finds. "
    "The old bridge was built of oak, and every joint in it was cut by hand. "
    "After the rain had stopped, the children walked down to the river to look at the boats."
)

Job = Callable[[], Arrays]


@dataclass(frozen=True)
class Program:
    """A program's `start` loads its models, and gives the job to time. Answers may differ by `tolerance`."""

    name: str
    start: Callable[[], Job]
    tolerance: float = 1e-4


def start_magika() -> Job:
    """Tells the types of forty files of Python's own library, one at a time."""
    detector = importlib.import_module("magika").Magika()
    files = [path for path in sorted(Path(sysconfig.get_path("stdlib")).iterdir()) if path.is_file()]
    contents = [path.read_bytes() for path in files[:40]]

    def job() -> Arrays:
        results = [detector.identify_bytes(content) for content in contents]
        return {
            "labels": np.array([str(result.output.label) for result in results]),
            "scores": np.array([result.score for result in results]),
        }

    return job


def start_silero() -> Job:
    """Gives the probability of speech in each chunk of 32 ms, carrying the model's state along."""
    torch = importlib.import_module("torch")
    model = importlib.import_module("silero_vad").load_silero_vad(onnx=True)
    speech = np.load(SPEECH)
    chunks = list(torch.from_numpy(speech[: len(speech) // 512 * 512]).reshape(-1, 512))

    def job() -> Arrays:
        model.reset_states()
        return {"probabilities": np.array([model(chunk, SPEECH_RATE).item() for chunk in chunks])}

    return job


def start_piper() -> Job:
    """Speaks three sentences, with the voice's noise off so that the sound can be compared."""
    piper = importlib.import_module("piper")
    voice = piper.PiperVoice.load(VOICE)
    settings = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)

    def job() -> Arrays:
        sentences = list(voice.synthesize(TEXT, settings))
        return {
            "sound": np.concatenate([sentence.audio_float_array for sentence in sentences]),
            "rate": np.array(sentences[0].sample_rate),
        }

    return job


def start_whisper() -> Job:
    """Transcribes those sentences to the end, with the merged decoder and its KV cache."""
    transformers = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()
    processor = transformers.WhisperProcessor.from_pretrained(WHISPER)
    model = importlib.import_module("optimum.onnxruntime").ORTModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    features = processor(np.load(SPEECH), sampling_rate=SPEECH_RATE, return_tensors="pt").input_features

    def job() -> Arrays:
        tokens = model.generate(features, language="en", task="transcribe")
        return {"tokens": tokens.numpy(), "text": np.array(processor.batch_decode(tokens, skip_special_tokens=True))}

    return job


PROGRAMS = (
    Program("magika", start_magika),
    Program("silero-vad", start_silero),
    Program("piper", start_piper, tolerance=5e-3),
    Program("whisper-optimum", start_whisper),
)
