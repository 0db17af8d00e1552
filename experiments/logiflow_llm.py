"""LogiFlow's language-model recipe: a supervised warm-up, then GRPO, on one LoRA adapter. See docs/llm-recipe.md."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL reports each trainer to the hub otherwise.

import argparse
import json
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from logiflow_llm_task import Chat, Player, evaluate, examples, format_reward, real_return, restore, situations
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

LORA = {"r": 16, "lora_alpha": 32, "target_modules": "all-linear", "task_type": "CAUSAL_LM"}
BATCH, GENERATIONS = 4, 4
RETURN_WEIGHT = 200.0
"""The format reward pays for moving the new order, which delivers nothing. At this weight, delivering pays more."""
REPLY_TOKENS = 48
SHORT_TEMPLATE = (
    "{% for message in messages %}"
    "{% if message.role == 'user' %}{{ message.content + '\n' }}"
    "{% elif message.role == 'assistant' %}{{ message.content + eos_token }}{% endif %}"
    "{% endfor %}"
)
"""The tuned model's chat template. It drops the rules, which the model learns and which are half of the tokens."""

ON_GPU = torch.cuda.is_available()
BF16 = torch.cuda.is_bf16_supported() if ON_GPU else torch.cpu._is_avx512_bf16_supported()


def load(name: str) -> tuple[Any, Any]:
    """A model of the hub, a folder with one, or a folder that this script wrote; and its tokenizer."""
    settings = {"dtype": torch.bfloat16 if BF16 else torch.float32, "device_map": "cuda" if ON_GPU else "cpu"}
    if (Path(name) / "adapter_config.json").exists():
        model = AutoPeftModelForCausalLM.from_pretrained(name, is_trainable=True, **settings)
    else:
        model = AutoModelForCausalLM.from_pretrained(name, **settings)
    return model, AutoTokenizer.from_pretrained(name, padding_side="left")


class ReplyTrainer(SFTTrainer):
    """Works out logits only from the first reply on. On a CPU, TRL spends half of its time on those of the prompts."""

    def compute_loss(self, model: Any, inputs: dict[str, Any], **_: Any) -> torch.Tensor:
        labels = inputs.pop("labels")
        labels = labels[:, (labels >= 0).any(dim=0).nonzero()[0, 0] :]
        logits = model(**inputs, logits_to_keep=labels.shape[1] + 1, use_cache=False).logits[:, :-1]
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def warm_up(name: str, out: Path, steps: int, seed: int) -> None:
    """Teach the moves of logiflow/pretrained."""
    set_seed(seed)
    model, tokenizer = load(name)
    tokenizer.chat_template = SHORT_TEMPLATE
    data = Dataset.from_list(list(islice(examples(seed), steps * BATCH)))
    config = SFTConfig(learning_rate=1e-3, warmup_steps=0.05, **_common(out, steps, seed))
    lora = None if isinstance(model, PeftModel) else LoraConfig(**LORA)
    _train(ReplyTrainer(model, config, train_dataset=data, processing_class=tokenizer, peft_config=lora))


def grpo(name: str, out: Path, steps: int, seed: int) -> None:
    """Improve on the format reward and the real return, in situations from the model's own episodes."""

    def well_formed(completions: list[Chat], situation: list[dict], **_: Any) -> list[float]:
        pairs = zip(completions, situation, strict=True)
        return [format_reward(chat[0]["content"], restore(each).observe()) for chat, each in pairs]

    def score_gained(completions: list[Chat], situation: list[dict], **_: Any) -> list[float]:
        pairs = zip(completions, situation, strict=True)
        return [real_return(chat[0]["content"], restore(each)) for chat, each in pairs]

    set_seed(seed)
    model, tokenizer = load(name)
    config = GRPOConfig(
        learning_rate=2e-4,
        num_generations=GENERATIONS,
        gradient_accumulation_steps=4,
        max_completion_length=REPLY_TOKENS,
        reward_weights=[1.0, RETURN_WEIGHT],
        scale_rewards="none",  # Scaled by group, a mere difference of format would count as much as a delivery.
        **_common(out, steps, seed),
    )
    data = Dataset.from_list(situations(player(name), steps * config.generation_batch_size // GENERATIONS, seed))
    lora, rewards = None if isinstance(model, PeftModel) else LoraConfig(**LORA), [well_formed, score_gained]
    _train(GRPOTrainer(model, rewards, config, train_dataset=data, processing_class=tokenizer, peft_config=lora))


def _common(out: Path, steps: int, seed: int) -> dict[str, Any]:
    return {
        **{"output_dir": str(out), "max_steps": steps, "seed": seed, "per_device_train_batch_size": BATCH},
        **{"bf16": BF16, "use_cpu": not ON_GPU, "activation_checkpointing": False},
        **{"save_strategy": "no", "report_to": "none", "logging_steps": min(steps, 10), "disable_tqdm": True},
    }


def _train(trainer: Any) -> None:
    trainer.train()
    trainer.save_model()
    trainer.save_state()


def player(name: str) -> Player:
    """Gives the model's likeliest reply to each chat."""
    model, tokenizer = load(name)
    model = (model.merge_and_unload() if isinstance(model, PeftModel) else model).eval()

    def answer(chats: list[Chat]) -> list[str]:
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        with torch.inference_mode():
            tokens = model.generate(**inputs.to(model.device), max_new_tokens=REPLY_TOKENS, do_sample=False)
        return tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    return answer


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for stage, steps in ((warm_up, 240), (grpo, 25)):
        command = commands.add_parser(stage.__name__.replace("_", "-"), help=stage.__doc__)
        command.add_argument("model", help=load.__doc__.partition(";")[0])
        command.add_argument("out", type=Path, help="a new folder for the adapter")
        command.add_argument("--steps", type=int, default=steps, dest="count", metavar="N")
        command.add_argument("--seed", type=int, default=0)
        command.set_defaults(stage=stage)
    command = commands.add_parser(
        "evaluate", help="Play the three tasks, and print the episodes and a summary as JSON."
    )
    command.add_argument("model")
    command.add_argument("--episodes", type=int, default=3, dest="count", metavar="N", help="for each task")
    command.add_argument("--seed", type=int, default=1000, help="the first seed")
    arguments = parser.parse_args(words)
    if arguments.count < 1 or arguments.seed < 0:
        parser.error("--steps and --episodes should be at least 1, and --seed at least 0")
    if "stage" not in arguments:
        seeds = range(arguments.seed, arguments.seed + arguments.count)
        print(json.dumps(evaluate(player(arguments.model), seeds), indent=2))
    elif arguments.out.exists():
        parser.error(f"{arguments.out}: already exists; name a new folder")
    else:
        arguments.stage(arguments.model, arguments.out, arguments.count, arguments.seed)


if __name__ == "__main__":
    main()
