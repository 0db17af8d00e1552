"""A trained policy, and its export: weights and a description, with no code in either."""

import copy
import hashlib
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from wayside.policy import attention, mlp
from wayside.policy.actors import Actor, Actors
from wayside.policy.architecture import SHARED, Architecture, Sharing
from wayside.policy.description import DESCRIPTION_FILE, FORMAT, Acting, Description
from wayside.policy.mlp import Layers, Weights
from wayside_envs.contract import CHOOSING, Domain, Rows, Settings, Simulator
from wayside_envs.errors import InputError

WEIGHTS_FILE = "policy.safetensors"
LOG_STD = "log_std"
"""Among the weights of a policy for continuous actions: the spread of each part."""


class NetworkPolicy:
    """A `Policy` that keeps each agent's memory from call to call. `factory` gives one for a new episode."""

    _playing: Actors | None
    _rng: np.random.Generator

    def __init__(
        self,
        domain: Domain,
        options: Settings,
        actors: Mapping[str, Weights | Layers],
        acting: Acting = "likeliest",
        architecture: Architecture | None = None,
    ) -> None:
        """`actors` is by policy id. Without an architecture, they are MLPs that read all of the domain's features."""
        self.domain, self.options, self.spec, self.acting = domain, options, domain.spec(options), acting
        sharing: Sharing = "shared" if SHARED in actors else "per_group"
        ids = (SHARED,) if SHARED in actors else self.spec.groups
        self.architecture = architecture or Architecture(self.spec, sharing=sharing, ids=ids)
        self.actors = {name: _copied(weights) for name, weights in actors.items()}
        self._built: tuple[dict[str, Actor], int] | None = None
        self._begin(seed=0)

    def __call__(self, rows: Rows) -> np.ndarray:
        self._playing = self._playing or Actors(self.architecture, *self._networks())
        outputs, _ = self._playing(self.architecture.prepare(rows))
        if self.spec.continuous:
            if self.acting == "sampled":
                for name, own in self.architecture.members(rows).items():
                    outputs[own] += np.exp(self.actors[name][LOG_STD]) * self._rng.standard_normal(outputs[own].shape)
            return outputs.clip(-1, 1)
        if self.acting == "sampled":
            # Only choices use up chance, so that it does not matter in which call an agent's last row comes.
            choosing = rows.status == CHOOSING
            outputs[choosing] += self._rng.gumbel(size=outputs[choosing].shape)
        return np.where(rows.mask, outputs, -np.inf).argmax(axis=1)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_built": None, "_playing": None}

    def __repr__(self) -> str:
        network = self.architecture.network
        return f"<{network.own_class or network.kind} policy for {self.domain.name}, with {self.acting} actions>"

    @property
    def hidden(self) -> dict[str, list[int]]:
        if not self.architecture.network.is_mlp:
            return dict.fromkeys(self.actors, self.architecture.network.hidden)
        return {name: [len(bias) for _, bias in mlp.as_layers(own)[:-1]] for name, own in self.actors.items()}

    def factory(self, simulator: Simulator, seed: int) -> Self:
        """The policy in the form of a `PolicyFactory`."""
        fresh = copy.copy(self)
        fresh._built = self._networks()
        fresh._begin(seed)
        return fresh

    def with_acting(self, acting: Acting) -> Self:
        return type(self)(self.domain, self.options, self.actors, acting, self.architecture)

    def save(self, folder: Path) -> None:
        tensors = {f"{name}.{key}": array for name, own in self.actors.items() for key, array in own.items()}
        weights, architecture = safetensors.numpy.save(tensors), self.architecture
        description = Description(
            format=FORMAT,
            domain=self.domain.name,
            domain_version=self.domain.version,
            options=self.options.model_dump(mode="json"),
            **{name: value for name, value in vars(architecture.reads).items() if name in Description.model_fields},
            network=architecture.network,
            transforms=architecture.transforms,
            policies=architecture.sharing,
            hidden={name: self.hidden[name] for name in architecture.ids},
            acting=self.acting,
            weights_sha256=hashlib.sha256(weights).hexdigest(),
        )
        text = description.model_dump_json(indent=2, exclude={"network": {"hidden"}})
        contents = {WEIGHTS_FILE: weights, DESCRIPTION_FILE: text.encode() + b"\n"}
        folder.mkdir(parents=True, exist_ok=True)
        # Both are written before either is replaced, so that a full disk leaves an earlier export whole.
        for name, content in contents.items():
            (folder / f"{name}.partial").write_bytes(content)
        for name in contents:
            (folder / f"{name}.partial").replace(folder / name)

    @classmethod
    def load(cls, folder: Path, domain: Domain, options: Settings, code: Collection[str] = ()) -> Self:
        """Open an export for this domain and these options. It may import the `code` that the user has named."""
        description = Description.read(folder)
        check_domain(folder, description, domain)
        if unnamed := [path for path in description.code if path not in code]:
            raise InputError(f"{folder}: the policy runs the code {unnamed[0]}, which you have not named")
        try:
            architecture = description.architecture(domain, options)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from error
        actors = _read_actors(folder / WEIGHTS_FILE, description, architecture)
        return cls(domain, options, actors, description.acting, architecture)

    def _begin(self, seed: int) -> None:
        self._playing = None
        self._rng = np.random.default_rng([seed, 1])

    def _networks(self) -> tuple[dict[str, Actor], int]:
        """Each policy's actor, and the size of an agent's memory."""
        architecture = self.architecture
        if self._built is None and architecture.network.needs_torch:
            from wayside.learning.networks import load_actors

            self._built = load_actors(architecture, self.actors)
        elif self._built is None and architecture.network.is_mlp:
            spec = architecture.spec
            self._built = {name: partial(mlp.rate, mlp.as_layers(own), spec) for name, own in self.actors.items()}, 0
        elif self._built is None:
            self._built = (
                {name: partial(attention.rate, own, architecture.spec) for name, own in self.actors.items()},
                0,
            )
        return self._built


def continues(domain: Domain, version: Any) -> bool:
    """Whether what was stored under this version of the domain still plays and resumes."""
    return version == domain.version or (version == 1 and domain.version_1_spec is not None)


def check_domain(folder: Path, description: Description, domain: Domain) -> None:
    if description.domain != domain.name:
        raise InputError(f"{folder}: the policy is for the domain {description.domain!r}, not {domain.name!r}")
    if not continues(domain, description.domain_version):
        raise InputError(
            f"{folder}: the policy is for version {description.domain_version} of {domain.name}, "
            f"and this is version {domain.version}; train it again, or install the release that made it"
        )


def _copied(actor: Weights | Layers) -> Weights:
    if isinstance(actor, Mapping):
        return {key: np.array(array, order="C") for key, array in actor.items()}
    return {key: np.array(array, np.float32, order="C") for key, array in mlp.as_weights(actor).items()}


def _read_actors(path: Path, description: Description, architecture: Architecture) -> dict[str, Weights]:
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

    def tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in tensors or tensors[name].shape != shape:
            raise InputError(f"{path}: has no {name!r} of shape {shape}, which {DESCRIPTION_FILE} calls for")
        return tensors[name]

    actors = {}
    for name in architecture.ids:
        shapes = _shapes(architecture, description.hidden.get(name, []))
        actors[name] = {key: tensor(f"{name}.{key}", shape) for key, shape in shapes.items()}
    return actors


def _shapes(architecture: Architecture, hidden: list[int]) -> dict[str, tuple[int, ...]]:
    spread = {LOG_STD: (len(architecture.spec.actions),)} if architecture.spec.continuous else {}
    if (network := architecture.network).is_mlp:
        return mlp.weight_shapes(architecture.spec, hidden) | spread
    if not network.needs_torch:
        return attention.weight_shapes(architecture.spec, hidden, network.width, network.heads) | spread
    from wayside.learning.networks import build_actor

    return {key: tuple(value.shape) for key, value in build_actor(architecture).state_dict().items()} | spread
