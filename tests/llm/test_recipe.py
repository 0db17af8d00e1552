"""The language-model recipe of experiments/: its data and rewards, and a few steps on a small real model."""

import importlib
import json
import re
from itertools import cycle, islice
from pathlib import Path

import pytest
import safetensors.numpy

from wayside_envs.logiflow.dialect import LogiFlowDialect

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def experiment(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "experiments")
        return importlib.import_module(name)


@pytest.fixture(scope="module")
def task():
    return experiment("logiflow_llm_task")


def reply(source, dest, volume):
    return json.dumps({"reasoning": "", "source_node": source, "dest_node": dest, "shipment_volume": volume})


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        (reply(2, 5, 12), 1.0),
        (f"Sure!\n```json\n{reply(2, 5, 17.9)}\n```", 1.0),
        (reply(2, 5, 19), 0.85),
        (reply(9, 11, 12), 0.80),
        (reply(2, 4, 12), 0.75),
        ('{"source_node": 2, "dest_node": 5, "shipment_volume": 12}', 0.80),
        (reply([2], "5", None), 0.40),
        (reply(-10, 5, True), 0.40),
        ("{}", 0.20),
        ('{"source_node": 2', 0.0),
    ],
)
def test_the_format_reward_has_the_five_published_parts(task, text, reward):
    assert task.format_reward(text, {"pending_source_node": 2, "incoming_load": 12.0}) == pytest.approx(reward)


def test_the_return_pays_for_delivering_where_the_format_does_not(task):
    def rewards(text):
        game = task.restore({"task": "easy", "seed": 2, "replies": []})
        return task.format_reward(text, game.observe()), task.real_return(text, game)

    to_retail, the_order, nonsense = rewards(reply(7, 10, 25)), rewards(reply(0, 4, 9)), rewards("no idea")
    assert to_retail[0] < the_order[0] and to_retail[1] > the_order[1] > nonsense[1]


def test_the_teacher_sends_what_the_prompt_shows(task):
    for example in islice(task.examples(0), 60):
        prompt, action = example["prompt"][-1]["content"], LogiFlowDialect.parse(example["completion"][0]["content"])
        load, most = re.search(rf" {action.source_node}=(\d+)", prompt), re.search(r"Max: (\d+)", prompt)
        assert action.shipment_volume == pytest.approx(min(int(load[1]) if load else 1, int(most[1])), abs=1)


def test_situations_are_those_that_the_player_met(task):
    met, replies = [], cycle([reply(8, 10, 3), "no idea", reply(0, 4, 5), reply(4, 7, 61)])

    def player(chats):
        met.extend(chats)
        return [next(replies) for _ in chats]

    found = task.situations(player, 30, 0)
    assert len(found) == 30 and all(each["prompt"] in met and each["situation"]["seed"] >= 2**30 for each in found)


def test_unusable_replies_are_counted_and_played_as_invalid_moves(task):
    batches = []

    def player(chats):
        batches.append(len(chats))
        return [reply(8, 10, 1) if len(batches) == 1 else "no idea"] * len(chats)

    summary = task.evaluate(player, [2])["summary"]
    assert batches == [3] * 50 + [2] * 20 + [1] * 20
    assert [summary[name] for name in ("usable_replies", "valid_moves", "delivered")] == pytest.approx(
        [1 / 70] * 2 + [1]
    )


def test_both_stages_train_one_adapter(task, tmp_path, monkeypatch):
    pytest.importorskip("trl")
    recipe = experiment("logiflow_llm")
    for name, value in {"BATCH": 1, "GENERATIONS": 4, "REPLY_TOKENS": 6}.items():
        monkeypatch.setattr(recipe, name, value)
    # Replies of six tokens are all unusable, so give GRPO something to tell them apart by.
    monkeypatch.setattr(recipe, "format_reward", lambda text, _: len(text) / 30)
    warm, tuned = tmp_path / "warm", tmp_path / "tuned"
    recipe.main(["warm-up", MODEL, str(warm), "--steps", "4"])
    with monkeypatch.context() as patch:  # The model would need minutes for whole episodes.
        patch.setattr(recipe, "player", lambda _: lambda chats: [reply(0, 4, 5)] * len(chats))
        recipe.main(["grpo", str(warm), str(tuned), "--steps", "1"])
    before, after = (safetensors.numpy.load_file(folder / "adapter_model.safetensors") for folder in (warm, tuned))
    changes = [abs(after[name] - before[name]).max() for name in before]
    assert 0 < max(changes) < 0.5 * max(abs(before[name]).max() for name in before if "lora_B" in name)

    model, tokenizer = recipe.load(str(tuned))
    examples = list(islice(task.examples(9), 2))
    chat = tokenizer.apply_chat_template(examples[0]["prompt"] + examples[0]["completion"], return_tensors="pt")
    tuned_loss = model(**chat, labels=chat["input_ids"]).loss
    with model.disable_adapter():
        assert tuned_loss < model(**chat, labels=chat["input_ids"]).loss
    assert len(recipe.player(str(tuned))([example["prompt"] for example in examples])) == 2
    with pytest.raises(SystemExit):
        recipe.main(["grpo", str(warm), str(tuned)])
