"""What one process of an FSDP run holds while it saves and restores a checkpoint.

The process is the last of four, in torch's fake process group. `test_devices.py` has real ones.
"""

import pytest
import torch
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.testing._internal.distributed.fake_pg import FakeStore

from mtcore.training.sharding import gather_full, load_optimizer_state


@pytest.fixture
def weight():
    distributed.init_process_group("fake", store=FakeStore(), rank=3, world_size=4)
    mesh = init_device_mesh("cpu", (4,))
    yield torch.nn.Parameter(
        distribute_tensor(torch.zeros(8, 5), mesh, [Shard(0)], src_data_rank=None)
    )
    distributed.destroy_process_group()


def test_only_the_process_that_writes_a_checkpoint_keeps_full_tensors(weight):
    state = {"moments": {0: weight.data}, "step": 3}
    assert gather_full(state, keep=False) == {"moments": {0: None}, "step": 3}
    assert gather_full(state, keep=True)["moments"][0].shape == (8, 5)


def test_resuming_gives_the_optimiser_only_its_own_shard(weight):
    optimizer = torch.optim.AdamW([weight])
    full = torch.arange(40.0).view(8, 5)
    moments = {"step": torch.tensor(7.0), "exp_avg": full, "exp_avg_sq": full}
    received = []
    optimizer.register_load_state_dict_pre_hook(lambda _, saved: received.append(saved["state"][0]))
    load_optimizer_state(optimizer, optimizer.state_dict() | {"state": {0: moments}})
    for state in (*received, optimizer.state[weight]):
        shard = state["exp_avg"].to_local()
        assert torch.equal(shard, full[6:])
        assert shard.untyped_storage().nbytes() == full.nbytes / 4
        assert state["step"] == 7
