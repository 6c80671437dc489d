"""PyTorch modules, imported directly and through both exporters, against their own outputs."""

import numpy as np
import onnx
import pytest

import relu_bt as rb
from tests.models.runtime import onnxruntime

torch = pytest.importorskip("torch", reason="PyTorch is missing: make .venv/torch.ok")
nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Residual(nn.Module):
    """Every supported kind of step, on rows of shape (2, 3)."""

    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.randn(6))
        self.first, self.norm, self.drop = nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Dropout()
        self.inner, self.slopes = nn.Linear(5, 5, bias=False), nn.PReLU(5)
        self.across, self.last = nn.Linear(3, 2), nn.Linear(5 + 4 + 3, 1)

    def forward(self, x):
        flat = ((x.flatten(1) - self.centre) / 3).clamp(-0.5, 0.75)
        before = self.first(flat)
        hidden = self.drop(self.norm(torch.relu(before)))
        hidden = hidden + nn.functional.leaky_relu(self.inner(hidden), 0.1) - before
        hidden += hidden
        across = self.across(x).abs().view(x.size(0), -1)
        joined = torch.cat([self.slopes(hidden), 1 - across, x[:, -1, :] * 2], dim=1)
        return torch.tanh(self.last(joined) / 4).squeeze(-1)


def plain():
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(6, 40),
        nn.BatchNorm1d(40),
        nn.ReLU(inplace=True),
        nn.Dropout(),
        nn.Linear(40, 40),
        nn.LeakyReLU(),
        nn.Linear(40, 2),
        nn.Sigmoid(),
    )


def prepared(make):
    """A module with no parameter at its default, some rows and its outputs on them."""
    torch.manual_seed(0)
    module = make()
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
        module(3 * torch.randn(64, 2, 3) + 1)  # moves BatchNorm's running statistics
        rows = torch.randn(30, 2, 3)
        outputs = module.eval()(rows).reshape(30, -1).numpy()
    assert np.ptp(outputs) > 0.1
    return module, rows, outputs


@pytest.mark.parametrize("make", [plain, Residual])
def test_a_module_imports_saves_and_runs_in_onnxruntime(make, tmp_path):
    module, rows, _ = prepared(make)
    net = rb.Network.from_torch(module.train(), input_shape=(2, 3))
    assert module.training
    flat = rows.flatten(1).double().numpy()
    expected = module.eval().double()(rows.double()).detach().reshape(30, -1)
    np.testing.assert_allclose(net(flat), expected, rtol=0, atol=1e-13)

    path = tmp_path / "model.onnx"
    net.save(path)
    onnx.checker.check_model(path, full_check=True)
    assert rb.Network.load(path).fingerprint == net.fingerprint
    (outputs,) = onnxruntime.InferenceSession(path).run(None, {"features": flat})
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("make", [plain, Residual])
@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": True},
        {"dynamo": False},
        {"dynamo": False, "opset_version": 11, "dynamic_axes": {"x": {0: "rows"}}},
    ],
    ids=["current", "torchscript", "opset 11 with any rows"],
)
def test_exported_files(make, options, tmp_path):
    module, rows, expected = prepared(make)
    path = tmp_path / "model.onnx"
    torch.onnx.export(module, (rows[:4],), path, input_names=["x"], verbose=False, **options)
    np.testing.assert_allclose(rb.Network.load(path)(rows.flatten(1)), expected, atol=1e-5)


def test_the_input_width_is_that_of_the_first_linear():
    module = nn.Sequential(nn.Linear(3, 4), nn.ReLU6(), nn.Linear(4, 1))
    expected = module(torch.full((3,), 20.0)).detach()
    np.testing.assert_allclose(rb.Network.from_torch(module)([20] * 3), expected, atol=1e-5)


class Gated(nn.Linear):
    def forward(self, x):
        return super().forward(x) * x


@pytest.mark.parametrize(
    ("module", "direct", "in_file"),
    [
        (nn.Sequential(nn.Linear(2, 2), nn.GELU()), "gelu in GELU", "'Gelu'"),
        (nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)), "LayerNorm", "'LayerNormalization'"),
        (Gated(2, 2), "mul.*depends on the inputs", "Mul.*depends on the inputs"),
    ],
)
def test_anything_else_is_refused_by_name(module, direct, in_file, tmp_path):
    with pytest.raises(rb.InputError, match=direct):
        rb.Network.from_torch(module)
    torch.onnx.export(module, (torch.ones(1, 2),), tmp_path / "model.onnx", dynamo=False)
    with pytest.raises(rb.InputError, match=in_file):
        rb.Network.load(tmp_path / "model.onnx")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("step", [nn.Dropout(), nn.BatchNorm1d(2)])
def test_a_file_exported_in_training_mode_is_refused(step, tmp_path):
    module, path = nn.Sequential(nn.Linear(2, 2), step), tmp_path / "model.onnx"
    mode = torch.onnx.TrainingMode.TRAINING
    torch.onnx.export(module, (torch.ones(3, 2),), path, dynamo=False, training=mode)
    with pytest.raises(rb.InputError, match="training mode"):
        rb.Network.load(path)


def test_a_state_dict_or_a_wrong_shape_is_explained():
    with pytest.raises(rb.InputError, match=r"needs a torch\.nn\.Module"):
        rb.Network.from_torch(nn.Linear(2, 1).state_dict())
    with pytest.raises(rb.InputError, match=r"input_shape of \(3,\)"):
        rb.Network.from_torch(nn.Linear(2, 1), input_shape=3)
