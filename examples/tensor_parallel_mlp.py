"""A tensor-parallel MLP on Tegula's kernels: `torchrun --nproc-per-node 2 examples/tensor_parallel_mlp.py`.

Each rank holds some of the tokens, and the weights for some outputs of each layer. Resharding brings it
all of a layer's input, so no partial sums are needed.
"""

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor, empty

from tegula import kernels
from tegula.distributed import reshard

# No number of ranks from 2 to 4 divides all three.
TOKENS, WIDTH, HIDDEN = 50, 96, 250


def mlp(x: DTensor, up: DTensor, bias: DTensor, down: DTensor) -> DTensor:
    """`gelu(x @ up.T + bias) @ down`. `x` and the result are sharded by tokens."""
    mesh, tokens = x.device_mesh, x.shape[0]
    hidden = empty(tokens, up.shape[0], device_mesh=mesh, placements=[Shard(1)])
    y = empty(tokens, down.shape[1], device_mesh=mesh, placements=[Shard(1)])

    all_x = reshard(x, [Replicate()])
    kernels.linear_gelu(all_x.to_local(), up.to_local(), bias.to_local(), hidden.to_local())
    all_hidden = reshard(hidden, [Replicate()])
    kernels.matmul(all_hidden.to_local(), down.to_local(), y.to_local())
    return reshard(y, [Shard(0)])


def main() -> None:
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    torch.manual_seed(0)
    x, bias = torch.randn(TOKENS, WIDTH), torch.randn(HIDDEN)
    up, down = torch.randn(HIDDEN, WIDTH) / WIDTH**0.5, torch.randn(HIDDEN, WIDTH) / HIDDEN**0.5

    y = mlp(
        distribute_tensor(x, mesh, [Shard(0)]),
        distribute_tensor(up, mesh, [Shard(0)]),
        distribute_tensor(bias, mesh, [Shard(0)]),
        distribute_tensor(down, mesh, [Shard(1)]),
    )

    expected = torch.nn.functional.gelu(x @ up.T + bias, approximate="tanh") @ down
    torch.testing.assert_close(y.full_tensor(), expected, rtol=1e-4, atol=1e-4)
    print(f"rank {dist.get_rank()} holds {len(y.to_local())} of {TOKENS} tokens, and they match PyTorch's")


if __name__ == "__main__":
    dist.init_process_group("gloo")
    main()
    dist.destroy_process_group()
