"""Two gloo processes on the loopback interface, each running this file."""

import os
import subprocess
import sys
from datetime import timedelta

import opwright
import pytest
import torch
import torch.distributed as dist

RANKS = 2


def random(*shape, seed=0):
    """The same on every rank."""
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


class Model(torch.nn.Module):
    def __init__(self, matmul, attention):
        super().__init__()
        self.matmul, self.attention = matmul, attention
        self.weight = torch.nn.Parameter(random(4, 4))

    def forward(self, x):
        hidden = self.matmul(x.flatten(0, 1), self.weight).view_as(x)
        return self.attention(hidden, hidden, x).square().mean()


def check_ddp(examples):
    ours = torch.nn.parallel.DistributedDataParallel(Model(examples.matmul, examples.attention))
    plain = Model(torch.matmul, torch.nn.functional.scaled_dot_product_attention)
    data = random(2 * RANKS, 3, 4, seed=1)
    for model, batch in ((ours, data.chunk(RANKS)[dist.get_rank()]), (plain, data)):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            model(batch).backward()
            optimizer.step()
    assert not torch.allclose(plain.weight, random(4, 4))
    torch.testing.assert_close(ours.module.weight, plain.weight)


def check_dtensor(examples, lib, signatures):
    # Imported after the libraries were loaded, as in a user's program it may be.
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
    from torch.distributed.tensor.debug import CommDebugMode

    mesh = init_device_mesh("cpu", (RANKS,))

    def check(op, tensors, placements, *, gathers, differentiable=True, call=None):
        """Compares results, gradients and mutations with those of plain tensors."""
        plain = [t.clone().requires_grad_(differentiable) for t in tensors]
        spread = [distribute_tensor(t, mesh, [p]) for t, p in zip(tensors, placements, strict=True)]
        spread = [t.clone().requires_grad_(differentiable) for t in spread]
        expected = op(*plain)
        with CommDebugMode() as traffic:
            result = (call or op)(*spread)
            if differentiable:
                result.backward(result.detach())
                expected.backward(expected.detach())
        assert (traffic.get_total_counts() > 0) == gathers
        if result is not None:
            assert gathers or result.placements == spread[0].placements
            torch.testing.assert_close(result.full_tensor(), expected)
        for ours, theirs in zip(spread, plain, strict=True):
            torch.testing.assert_close(ours.full_tensor(), theirs)
            if differentiable:
                torch.testing.assert_close(ours.grad.full_tensor(), theirs.grad)

    a, b = random(3, 1, 4, 4), random(3, 1, 4, 4, seed=1)
    for dim in (0, 1):  # The shards are uneven, and along dimension 1 one is empty.
        check(examples.matmul, [a, b], [Shard(dim)] * 2, gathers=False)
        check(examples.attention, [a, b, a + b], [Shard(dim)] * 3, gathers=False)
    check(examples.matmul, [a, b], [Shard(3), Shard(2)], gathers=True)
    check(examples.matmul, [a, b], [Shard(0), Shard(1)], gathers=True)
    check(examples.matmul, [a, b], [Shard(0), Replicate()], gathers=False, differentiable=False)

    # The forward of a shared weight runs by shards. Its gradient sums over the batch.
    weighted = [a, random(4)], [Shard(0), Replicate()]
    check(lib.affine, *weighted, gathers=False, differentiable=False)
    check(lib.affine, *weighted, gathers=True)

    # A formula's input that is broadcast stays whole, and each shard has a term of its gradient.
    for up, place in ((random(4), Replicate()), (b, Shard(0)), (random(1, 4, 1), Replicate())):
        check(examples.swiglu, [a, up], [Shard(0), place], gathers=False)
    check(examples.swiglu, [a, random(4)], [Shard(3), Shard(0)], gathers=False)

    # A rowwise formula needs whole rows.
    check(examples.rms_norm, [a, random(4)], [Shard(2), Replicate()], gathers=False)
    check(examples.rms_norm, [a, random(4)], [Shard(3), Shard(0)], gathers=True)

    floats = [a.float(), b.float()]
    check(lib.accumulate, floats, [Shard(0), Replicate()], gathers=False, differentiable=False)
    check(lib.exchange, floats, [Shard(0), Shard(2)], gathers=True, differentiable=False)

    # A broadcast input stays whole too. Lists are gathered.
    check(signatures.masked, [a, random(4, 1)], [Shard(0), Replicate()], gathers=False)
    lists = [a, b], [Shard(0), Shard(2)]
    check(lambda x, y: signatures.squared_norms([x, y]), *lists, gathers=True)
    check(
        lambda x, y: signatures.descend([x], [y], 0.5), *lists, gathers=True, differentiable=False
    )

    # All ranks drop the same elements, also in the backward, whatever their own seeds.
    torch.manual_seed(dist.get_rank())
    ones = distribute_tensor(torch.ones(64), mesh, [Shard(0)]).requires_grad_()
    dropped = signatures.dropout(ones)
    dropped.sum().backward()
    assert torch.equal(
        dropped.to_local(), distribute_tensor(dropped.to_local().detach().clone(), mesh).to_local()
    )
    assert torch.equal(ones.grad.full_tensor(), dropped.full_tensor())

    def chain(x, y):
        return examples.matmul(examples.add(x, y), y)

    compiled = torch.compile(chain, fullgraph=True, backend="aot_eager")
    x, y = (distribute_tensor(t, mesh, [Shard(0)]) for t in (a, b))
    assert compiled(x, y).placements == (Shard(0),)
    torch.testing.assert_close(compiled(x, y).full_tensor(), chain(a, b))

    # The gradient of the result that is not used is zeros.
    used, unused = (
        distribute_tensor(random(4, 2), mesh, [Shard(0)]).requires_grad_() for _ in "ab"
    )
    by = distribute_tensor(random(2), mesh, [Replicate()])
    signatures.scale_rows([used, unused], by)[0].sum().backward()
    assert torch.equal(used.grad.full_tensor(), random(2).expand(4, 2))
    assert not unused.grad.full_tensor().any()

    longer = distribute_tensor(random(4, 1, 4, 4), mesh, [Shard(0)])
    with pytest.raises(RuntimeError, match=r"y has \.\.\. = \[4, 1, 4, 4\]"):
        examples.add(x, longer)
    with pytest.raises(RuntimeError, match="x is a DTensor, but y is not"):
        examples.add(x, b)


def main(rank, store, *libraries):
    torch.set_num_threads(1)
    examples, lib, signatures = map(opwright.load, libraries)
    dist.init_process_group(
        "gloo", f"file://{store}", timedelta(minutes=5), world_size=RANKS, rank=int(rank)
    )
    check_ddp(examples)
    check_dtensor(examples, lib, signatures)
    dist.barrier()
    dist.destroy_process_group()


def test_ddp_and_dtensor(built_library, tmp_path):
    if not dist.is_available() or not dist.is_gloo_available():
        pytest.skip("this PyTorch has no gloo")
    libraries = [*map(built_library, ["examples_portable", "array_test_ops", "signature_ops"])]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [
        subprocess.Popen(
            [sys.executable, __file__, str(rank), tmp_path / "store", *libraries], env=env
        )
        for rank in range(RANKS)
    ]
    try:
        assert [rank.wait(timeout=900) for rank in ranks] == [0] * RANKS
    finally:
        for rank in ranks:
            rank.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
