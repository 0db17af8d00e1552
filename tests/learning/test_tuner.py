"""Ray Tune and MLflow, used as their own manuals say."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from ray import tune
from ray.air.integrations.mlflow import MLflowLoggerCallback
from ray.tune.schedulers import ASHAScheduler

from wayside.cli.main import main
from wayside.learning.algorithm import MAPPO, PPO, MAPPOConfig

# MLflow reads this as it is imported.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
RATES = [0.01, 1e-9]


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "toy")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", "")
    mlflow.set_tracking_uri((tmp_path / "mlruns").as_uri())
    mlflow.set_experiment("toy")
    yield mlflow
    mlflow.end_run()


def test_asha_stops_the_rate_that_does_not_learn_and_mlflow_sees_both(experiment, ray_running, mlflow, tmp_path):
    config = MAPPOConfig().for_experiment(experiment("stop.decisions=8000")).training(lr=tune.grid_search(RATES))
    halving = ASHAScheduler(grace_period=4, reduction_factor=2)
    learning, frozen = results = tune.Tuner(
        MAPPO,
        param_space=config,
        tune_config=tune.TuneConfig("max", "env_runners/episode_return_mean", None, halving, max_concurrent_trials=1),
        run_config=tune.RunConfig(
            storage_path=str(tmp_path), callbacks=[MLflowLoggerCallback(experiment_name="toy")], verbose=0
        ),
    ).fit()

    assert not results.errors
    assert results.get_best_result().config["lr"] == learning.config["lr"] == RATES[0]
    assert frozen.metrics["score"] < 0.7 < 0.9 < learning.metrics["score"]
    assert frozen.metrics["training_iteration"] == 4
    assert learning.metrics["decisions"] >= 8000

    runs = mlflow.search_runs(experiment_names=["toy"], output_format="list")
    assert {float(run.data.params["lr"]): run.data.metrics["score"] for run in runs} == {
        result.config["lr"]: pytest.approx(result.metrics["score"]) for result in results
    }

    algorithm = MAPPO.from_checkpoint(learning.checkpoint)
    try:
        assert (algorithm.config.lr, algorithm.decisions) == (RATES[0], learning.metrics["decisions"])
        assert algorithm.evaluate()["score"] > 0.9
    finally:
        algorithm.stop()


def test_a_dict_that_names_an_environment_is_a_space_too(ray_running, tmp_path):
    space = {"env": "logiflow/easy", "lr": tune.grid_search(RATES), "train_batch_size": 500, "minibatch_size": 250}
    results = tune.Tuner(
        PPO,
        param_space=space | {"num_env_runners": 1, "num_envs_per_env_runner": 4},
        tune_config=tune.TuneConfig(max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=str(tmp_path), stop={"training_iteration": 2}, verbose=0),
    ).fit()

    assert not results.errors
    moving, frozen = (result.metrics["learners"]["shared"] for result in results)
    np.testing.assert_allclose([own["default_optimizer_learning_rate"] for own in (moving, frozen)], RATES, rtol=1e-3)
    assert abs(frozen["mean_kl_loss"]) < 1e-6 < moving["mean_kl_loss"]


def test_the_manuals_callback_sends_a_run_to_mlflow(config_file, ray_running, mlflow, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "rllib.md").read_text("utf-8")
    (tmp_path / "tracking.py").write_text(re.search(r"`tracking.py`:\s+```python\n(.*?)```", manual, re.DOTALL)[1])
    monkeypatch.syspath_prepend(tmp_path)
    overrides = ["callbacks=['tracking:ToMlflow']", "stop.decisions=4000"]
    assert main(["train", str(config_file), *overrides, "--out", str(tmp_path / "run")]) == 0

    (run,) = mlflow.search_runs(experiment_names=["toy"], output_format="list")
    scores = mlflow.MlflowClient().get_metric_history(run.info.run_id, "score")
    assert float(run.data.params["learning_rate"]) == 0.01
    assert scores[-1].step >= 4000
    assert scores[-1].value > scores[0].value
    assert run.data.metrics["vf_loss"] > 0
