import shutil
from dataclasses import replace

import pytest
import torch
from sonoplane_training.loop import Schedule, to_tensor
from sonoplane_training.model_card import ModelCard
from sonoplane_training.onnx_files import export_network
from sonoplane_training.runner import RunConfig, Stage, run_stages, write_manifest

from sonoplane import InputError
from sonoplane.inference.runtime import ModelSet

BASE_CARD = "The accuracy of the base weights."


def write_model_set(directory, seed):
    torch.manual_seed(seed)
    export_network(torch.nn.Linear(3, 1), (torch.randn(2, 3),), directory / "linear.onnx")
    write_manifest(directory, "MIT", {"threshold": 0.5})
    (directory / "card.md").write_text(BASE_CARD)


def train_linear_network(run):
    network = torch.nn.Linear(3, 1)
    run.initialize_network(network, "linear")

    def compute_losses(rng):
        return {"loss": (network(to_tensor(rng.normal(size=(4, 3)), "cpu")) - 1).square().mean()}

    run.fit_network(network, compute_losses, Schedule(5, learning_rate=0.1))
    run.export_network(network, "linear", (torch.randn(2, 3),))


def train_model_set(config, *further_stages):
    card = ModelCard("Predicts 1.", "Noise.", "A test.", ["Not measured."], ["Everywhere."])
    return run_stages(config, [Stage("fit", train_linear_network), *further_stages], lambda run: card)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def config(tmp_path):
    """Fine-tunes the set `first` of a base directory that also has the set `second`."""
    for seed, name in enumerate(("first", "second")):
        write_model_set(tmp_path / "base" / name, seed)
    return RunConfig(
        model_set_name="first",
        output_directory=tmp_path / "out",
        base_directory=tmp_path / "base",
        is_fine_tuning=True,
        labels_digest="digest",
        options={"effort": 1.0},
        licence="CC0",
    )


def test_only_the_trained_set_gets_new_weights_and_a_new_card(config, capfd):
    assert train_model_set(config) == {"fit": 5}
    assert "first/fit: trained 5 steps\n" in capfd.readouterr().out
    trained_set, base_set = ModelSet(config.directory), ModelSet(config.base_set_directory)
    assert trained_set.describe()["version"] != base_set.describe()["version"]
    assert (trained_set.licence, trained_set.settings) == ("CC0", {"threshold": 0.5})
    card = (config.directory / "card.md").read_text()
    assert f"**Version:** {trained_set.describe()['version']}" in card
    assert f"Fine-tuned from version {base_set.describe()['version']}" in card
    assert (config.output_directory / "second" / "card.md").read_text() == BASE_CARD


def test_a_repeated_run_reports_0_steps_and_writes_the_same_files(config, capfd):
    train_model_set(config)
    expected_files = read_files(config.directory)
    assert train_model_set(config) == {"fit": 0}
    assert "first/fit: trained 0 steps (5 restored from checkpoints)" in capfd.readouterr().out
    assert read_files(config.directory) == expected_files


def test_the_base_card_does_not_survive_an_interrupted_run(config):
    def raise_interrupt(run):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model_set(config, Stage("interrupted", raise_interrupt))
    assert not (config.directory / "card.md").exists()


@pytest.mark.parametrize("changed_key", ["data", "effort", "start_weights"])
def test_a_different_fingerprint_is_refused_without_writing(changed_key, config):
    train_model_set(config)
    expected_files = read_files(config.output_directory)
    if changed_key == "start_weights":
        write_model_set(config.base_set_directory, seed=9)
    changes = {"data": {"labels_digest": "other"}, "effort": {"options": {"effort": 2.0}}}.get(changed_key, {})
    with pytest.raises(InputError, match=rf"other data or settings \({changed_key}\); choose a new --out"):
        train_model_set(replace(config, **changes))
    assert read_files(config.output_directory) == expected_files


def test_checkpoints_and_weights_without_a_fingerprint_are_refused(config):
    train_model_set(config)
    (config.checkpoint_directory / "run.json").unlink()
    with pytest.raises(InputError, match=r"holds checkpoints without run\.json"):
        train_model_set(config)
    shutil.rmtree(config.checkpoint_directory)
    with pytest.raises(InputError, match="holds a model set from other data or settings"):
        train_model_set(config)


@pytest.mark.parametrize("is_fine_tuning", [True, False])
def test_the_base_directory_is_never_overwritten(is_fine_tuning, config):
    expected_files = read_files(config.base_directory)
    with pytest.raises(InputError, match="holds the models to start from"):
        train_model_set(replace(config, output_directory=config.base_directory, is_fine_tuning=is_fine_tuning))
    assert read_files(config.base_directory) == expected_files


def test_training_from_scratch_replaces_the_copy_that_another_run_left(config):
    train_model_set(config)
    second_config = replace(config, model_set_name="second", is_fine_tuning=False)
    assert train_model_set(second_config) == {"fit": 5}
    assert ModelSet(second_config.directory).settings == {}
    assert "Trained from scratch." in (second_config.directory / "card.md").read_text()
