import pytest

onnxruntime = pytest.importorskip("onnxruntime", reason="onnxruntime has no build for this Python")
