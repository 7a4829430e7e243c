"""The session and its companions, where ONNX Runtime keeps them."""

from tenon.onnxruntime._binding import IOBinding
from tenon.onnxruntime._session import InferenceSession
from tenon.onnxruntime._values import OrtDevice, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session"]

Session = InferenceSession
