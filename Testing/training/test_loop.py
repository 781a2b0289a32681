import pytest
import torch
from sonoplane_training import loop


def test_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)

    def train_network(checkpoint_name, interrupt_at_step=None):
        torch.manual_seed(0)
        network, batches = torch.nn.Linear(3, 1), []

        def compute_losses(rng):
            if len(batches) == interrupt_at_step:
                raise KeyboardInterrupt
            batches.append(loop.to_tensor(rng.normal(size=(4, 3)), "cpu"))
            return {"loss": (network(batches[-1]) - 1).square().mean()}

        step_count = loop.fit_network(network, compute_losses, loop.Schedule(10), tmp_path / checkpoint_name)
        assert step_count == len(batches)
        return network.weight.tolist(), step_count

    with pytest.raises(KeyboardInterrupt):
        train_network("interrupted.pt", interrupt_at_step=6)
    assert train_network("interrupted.pt") == (train_network("uninterrupted.pt")[0], 4)
