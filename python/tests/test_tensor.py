"""`tegula.tensor`, and launches on wgpu."""

import os

import ml_dtypes
import numpy as np
import pytest
import torch

import tegula as tg
from benchmarks import portable
from tegula import kernels


@pytest.fixture(params=["cpu", "reference", "cuda", "wgpu"])
def device(request):
    try:
        return tg.tensor([0], request.param).device
    except tg.Error as error:
        if request.param != "cuda" and os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, ml_dtypes.bfloat16, np.float32, np.int64])
def test_an_array_comes_back_as_it_was(device, dtype):
    whole = (np.arange(60) % 7).astype(dtype).reshape(3, 4, 5)
    views = [whole, whole.T, whole[::-1, 1:3], whole[..., ::2], whole[:, :0], whole[1, 2, 3, ...]]
    for array in [*views, np.broadcast_to(whole[0, 0], (2, 5))]:
        copy = tg.tensor(array, device=device)
        assert (copy.shape, copy.device) == (array.shape, device)
        np.testing.assert_array_equal(copy.numpy(), array, strict=True)


def test_packed_elements_come_back_one_to_a_byte(device):
    pairs = torch.tensor([[0x21, 0xF7], [0x00, 0x84]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert tg.tensor(pairs, device).numpy().astype(np.float32).tolist() == [[0.5, 1, 6, -6], [0, 0, 2, 0]]


def test_kernels_read_write_and_make_tensors(device):
    a, b = (np.arange(n, dtype=np.float32).reshape(-1, 5) for n in (15, 25))
    on_device = [tg.tensor(array, device) for array in (a, b, np.zeros_like(a))]
    kernels.matmul(*on_device)
    twice = kernels.add(on_device[2], on_device[2])
    assert (type(twice), twice.device, twice.dtype) == (tg.Tensor, device, tg.f32)
    np.testing.assert_array_equal(twice.numpy(), 2 * a @ b)


@pytest.mark.parametrize("device", ["wgpu"], indirect=True)
def test_wgpu_explains_itself_and_refuses_the_hosts_arrays(device):
    x = tg.tensor(torch.ones(3, requires_grad=True)[None], device)
    explanation = str(kernels.softmax.explain(x))
    assert "@compute" in explanation
    assert "metal_stdlib" in explanation
    with pytest.raises(tg.ArgumentValueError, match="is on cpu, but `a` is on wgpu"):
        kernels.matmul(x, np.ones((3, 3), np.float32))


def test_mistakes_are_named():
    with pytest.raises(tg.Error, match="there is no device called `metal`"):
        tg.tensor([1.0], "metal")
    with pytest.raises(tg.ArgumentTypeError, match="`array` must be a NumPy array"):
        tg.tensor("text", "cpu")


@pytest.mark.parametrize("device", ["wgpu"], indirect=True)
def test_the_benchmark_of_wgpu_checks_its_cases(device):
    for pair in portable.pairs(24, 16, (device, "cpu")):
        pair.check()
