"""A trained policy in NumPy, and its export: weights and a description, with no code in either."""

import hashlib
import json
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from wayside.document import Document
from wayside_envs.contract import Domain, Policy, Rows, Settings, Simulator, Spec
from wayside_envs.errors import InputError

FORMAT = 3
DESCRIPTION_FILE, WEIGHTS_FILE = "policy.json", "policy.safetensors"
SHARED = "shared"

Acting = Literal["likeliest", "sampled"]
"""Whether a policy takes its likeliest action, or draws one with the chances that it has learned."""

Layers = list[tuple[np.ndarray, np.ndarray]]
"""Each layer's weight, of shape (outputs, inputs), and bias. All but the last are followed by a ReLU."""


def policy_ids(policies: str, spec: Spec) -> list[str]:
    """The id of the policy that each group uses."""
    return [SHARED] * len(spec.groups) if policies == "shared" else list(spec.groups)


def actor_widths(spec: Spec, hidden: list[int]) -> list[int]:
    """From the inputs to the outputs."""
    if spec.action_features:
        return [spec.common_size + spec.action_features, *hidden, 1]
    return [spec.observation_size, *hidden, len(spec.actions)]


class Description(Settings):
    """The content of policy.json."""

    format: int
    domain: str
    domain_version: int
    options: dict[str, Any]
    observation_size: int
    actions: tuple[str, ...]
    groups: tuple[str, ...]
    action_features: int = 0
    """Format 1 has none."""
    hidden: dict[str, list[int]]
    """The widths of each actor's hidden layers, by policy id."""
    acting: Acting = "likeliest"
    weights_sha256: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION_FILE
        try:
            data = json.loads(path.read_bytes())
            stored_format = int(data["format"])
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(f"{path}: damaged, or not the description of a policy") from error
        if stored_format > FORMAT:
            raise InputError(f"{path}: has format {stored_format}, and this Wayside reads up to {FORMAT}; upgrade it")
        with Document(str(path), data).checking(cls, ()):
            return cls.model_validate(data)


class NetworkPolicy:
    """Called with rows, it takes the most likely allowed action. `factory` plays as `acting` says."""

    def __init__(
        self, domain: Domain, options: Settings, actors: dict[str, Layers], acting: Acting = "likeliest"
    ) -> None:
        self.acting = acting
        self.domain, self.options, self.spec = domain, options, domain.spec(options)
        self.actors = {
            policy_id: [(np.array(w, np.float32, order="C"), np.array(b, np.float32)) for w, b in layers]
            for policy_id, layers in actors.items()
        }

    def __call__(self, rows: Rows, rng: np.random.Generator | None = None) -> np.ndarray:
        if SHARED in self.actors:
            logits = self._rate(self.actors[SHARED], rows.observation, rows.mask)
        else:
            logits = np.empty(rows.mask.shape, np.float32)
            for index, group in enumerate(self.spec.groups):
                members = rows.group == index
                logits[members] = self._rate(self.actors[group], rows.observation[members], rows.mask[members])
        if rng:
            logits = logits + rng.gumbel(size=logits.shape)
        return np.where(rows.mask, logits, -np.inf).argmax(axis=1)

    def _rate(self, layers: Layers, observation: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if not self.spec.action_features:
            return _forward(layers, observation)
        common, logits = self.spec.common_size, np.zeros(mask.shape, np.float32)
        own = observation[:, common:].reshape(*mask.shape, self.spec.action_features)
        logits[mask] = _forward(layers, np.hstack([observation[mask.nonzero()[0], :common], own[mask]]))[:, 0]
        return logits

    @property
    def hidden(self) -> dict[str, list[int]]:
        return {policy_id: [len(bias) for _, bias in layers[:-1]] for policy_id, layers in self.actors.items()}

    def factory(self, simulator: Simulator, seed: int) -> Policy:
        """The policy in the form of a `PolicyFactory`."""
        return partial(self, rng=np.random.default_rng([seed, 1]) if self.acting == "sampled" else None)

    def with_acting(self, acting: Acting) -> Self:
        return type(self)(self.domain, self.options, self.actors, acting)

    def save(self, folder: Path) -> None:
        tensors = {
            f"{policy_id}.{index}.{part}": array
            for policy_id, layers in self.actors.items()
            for index, layer in enumerate(layers)
            for part, array in zip(("weight", "bias"), layer, strict=True)
        }
        weights = safetensors.numpy.save(tensors)
        description = Description(
            format=FORMAT,
            domain=self.domain.name,
            domain_version=self.domain.version,
            options=self.options.model_dump(mode="json"),
            observation_size=self.spec.observation_size,
            actions=self.spec.actions,
            groups=self.spec.groups,
            action_features=self.spec.action_features,
            hidden=self.hidden,
            acting=self.acting,
            weights_sha256=hashlib.sha256(weights).hexdigest(),
        )
        contents = {WEIGHTS_FILE: weights, DESCRIPTION_FILE: description.model_dump_json(indent=2).encode() + b"\n"}
        folder.mkdir(parents=True, exist_ok=True)
        # Both are written before either is replaced, so that a full disk leaves an earlier export whole.
        for name, content in contents.items():
            (folder / f"{name}.partial").write_bytes(content)
        for name in contents:
            (folder / f"{name}.partial").replace(folder / name)

    @classmethod
    def load(cls, folder: Path, domain: Domain, options: Settings) -> Self:
        """Open an export for use with this domain and these options."""
        description, spec = Description.read(folder), domain.spec(options)
        check_domain(folder, description, domain)
        compared = ["observation_size", "actions", "action_features"] + (
            [] if SHARED in description.hidden else ["groups"]
        )
        for size in compared:
            stored, needed = getattr(description, size), getattr(spec, size)
            if stored != needed:
                raise InputError(f"{folder}: the policy has {size} {stored}, but these options need {needed}")
        return cls(domain, options, _read_actors(folder / WEIGHTS_FILE, description, spec), description.acting)


def check_domain(folder: Path, description: Description, domain: Domain) -> None:
    if description.domain != domain.name:
        raise InputError(f"{folder}: the policy is for the domain {description.domain!r}, not {domain.name!r}")
    if description.domain_version != domain.version:
        raise InputError(
            f"{folder}: the policy is for version {description.domain_version} of {domain.name}, "
            f"and this is version {domain.version}; train it again, or install the release that made it"
        )


def _forward(layers: Layers, values: np.ndarray) -> np.ndarray:
    for weight, bias in layers[:-1]:
        values = np.maximum(values @ weight.T + bias, 0)
    weight, bias = layers[-1]
    return values @ weight.T + bias


def _read_actors(path: Path, description: Description, spec: Spec) -> dict[str, Layers]:
    try:
        content = path.read_bytes()
        tensors = safetensors.numpy.load(content)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (SafetensorError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not a file of weights") from error
    if hashlib.sha256(content).hexdigest() != description.weights_sha256:
        raise InputError(f"{path}: damaged; its checksum is not the one in {DESCRIPTION_FILE}")
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise InputError(f"{path}: some weights are not finite numbers")

    def tensor(name: str, *shape: int) -> np.ndarray:
        if name not in tensors or tensors[name].shape != shape:
            raise InputError(f"{path}: has no {name!r} of shape {shape}, which {DESCRIPTION_FILE} calls for")
        return tensors[name]

    actors = {}
    for policy_id in [SHARED] if SHARED in description.hidden else description.groups:
        widths = actor_widths(spec, description.hidden.get(policy_id, []))
        actors[policy_id] = [
            (tensor(f"{policy_id}.{index}.weight", outputs, inputs), tensor(f"{policy_id}.{index}.bias", outputs))
            for index, (inputs, outputs) in enumerate(pairwise(widths))
        ]
    return actors
