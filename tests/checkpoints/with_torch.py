"""Checkpoints of tensors. PyTorch is too large a download for CI, so pytest collects this file only by its name."""

import pytest

from tests.support.agent import served
from tests.support.restoring import assert_same_after_restoring, crash_after_saving, packs

pytestmark = pytest.mark.anyio


async def test_tensors_keep_their_gradients_and_views(agent):
    setup = """
        import numpy as np, torch
        torch.manual_seed(0)
        model = torch.nn.Linear(3, 1); optimizer = torch.optim.Adam(model.parameters())
        x = torch.ones(2, 3, requires_grad=True); loss = model(x).sum(); loss.backward(); optimizer.step()
        grid = torch.arange(12.0).reshape(3, 4)
        row, turned, bits, array = grid[1], grid.T, grid.view(torch.int32), grid.numpy()
        source = np.zeros(4); borrowed = torch.from_numpy(source)
        odd = [torch.ones(2, dtype=torch.bfloat16), torch.empty(0), torch.eye(2).to_sparse()]; growing = torch.ones(2)
    """
    check = """
        grid[1, 0] = -1; source[0] = 3; optimizer.step(); growing.resize_(900)
        print(row, turned, bits[1], array, borrowed, x.grad, model.weight, model.weight.grad, loss.item(), odd)
    """
    await assert_same_after_restoring(agent, setup, check, named="These came back changed: loss (no autograd history).")


async def test_a_tensor_in_many_views_is_stored_once(tmp_path):
    async with served(tmp_path, {"limits": {"memory_mb": 700}}) as gateway:
        agent = await gateway.started()
        await agent.ok("import torch; parts = torch.rand(112, 700_000).split(1); total = 42")
        assert "could not be kept" not in (await crash_after_saving(agent)).notices
        assert sum(packs(agent).values()) < 112 * 700_000 * 4.1
        assert await agent.ok("total, len({it.untyped_storage().data_ptr() for it in parts})") == "(42, 1)"
