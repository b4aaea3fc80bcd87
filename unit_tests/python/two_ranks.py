"""One of two processes that train a saved model in each parallel way, patched and unpatched."""

import thrift  # noqa: F401

# isort: split
import datetime
import os
import sys

import ropewalk as rw
import torch
import transformers
from patched import launches
from torch import distributed
from torch.distributed import fsdp
from torch.distributed.tensor import DTensor, parallel
from torch.testing import assert_close

folder, rank = sys.argv[1], int(sys.argv[2])
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
timeout = datetime.timedelta(minutes=2)
distributed.init_process_group("gloo", f"file://{folder}/store", timeout, 2, rank)
mesh = distributed.init_device_mesh("cpu", (2,))


def with_fsdp(parts):
    def shard(model):
        for name, module in reversed(list(model.named_modules())):
            if name.rpartition(".")[2] in ("", "0", "1", *parts):
                fsdp.fully_shard(module, mesh=mesh)
        return model

    return shard


def with_tensor_parallelism(model):
    plan = {f"{name}_proj": parallel.ColwiseParallel() for name in "qkv"}
    for layer in model.model.layers:
        parallel.parallelize_module(
            layer.self_attn, mesh, plan | {"o_proj": parallel.RowwiseParallel()}
        )
    return model


def load():
    return transformers.AutoModelForCausalLM.from_pretrained(folder).train()


def trained(model, seed):
    """The weights after three steps, and the norms in each of the last step's launches."""
    optimiser = torch.optim.SGD(model.parameters(), 0.02, foreach=False)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(3):
        ids = torch.randint(99, (2, 9), generator=generator)
        optimiser.zero_grad()
        with launches() as norms:
            model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()
    return [x.full_tensor() if isinstance(x, DTensor) else x for x in model.parameters()], norms


start = list(load().parameters())
for prepare, seed, expected_norms in (
    (torch.nn.parallel.DistributedDataParallel, rank, [2, 2]),
    (with_fsdp([]), rank, [2, 2]),
    (with_fsdp(["self_attn", "k_norm"]), rank, [1, 1]),
    (with_tensor_parallelism, 0, [2, 2]),
):
    expected, _ = trained(prepare(load()), seed)
    assert not any(map(torch.equal, expected, start))
    for model in prepare(rw.nn.patch(load())), rw.nn.patch(prepare(load())):
        weights, norms = trained(model, seed)
        assert_close(weights, expected, rtol=1e-3, atol=1e-4)
        assert norms == expected_norms
        assert trained(rw.nn.unpatch(model), seed)[1] == []
distributed.barrier()
distributed.destroy_process_group()
