"""policy.json, which says what a policy reads and how it is built."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from wayside.document import Document
from wayside.policy import mlp
from wayside.policy.architecture import SHARED, Architecture, Network, Sharing, code_to_play
from wayside.policy.transforms import Transforms
from wayside.storage.versioned import read_versioned
from wayside_envs.contract import Domain, Settings, Spec
from wayside_envs.errors import InputError

FORMAT = 3
DESCRIPTION_FILE = "policy.json"

Acting = Literal["likeliest", "sampled"]
"""Whether a policy takes its likeliest action, or draws one with the chances that it has learned."""


class Description(Settings):
    """The content of policy.json. The defaults are what the earlier formats meant."""

    format: int
    domain: str
    domain_version: int
    options: dict[str, Any]
    observation_size: int
    actions: tuple[str, ...]
    groups: tuple[str, ...]
    action_features: int = 0
    features: tuple[str, ...] = ()
    action_feature_names: tuple[str, ...] = ()
    entity_features: tuple[str, ...] = ()
    image: tuple[int, int, int] | None = None
    continuous: bool = False
    network: Network = Network()
    transforms: Transforms = Transforms()
    policies: Sharing | None = None
    hidden: dict[str, list[int]]
    """The widths of each actor's hidden layers, by policy id."""
    acting: Acting = "likeliest"
    weights_sha256: str

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / DESCRIPTION_FILE
        data = read_versioned(path, "the description of a policy", FORMAT)
        with Document(str(path), data).checking(cls, ()):
            return cls.model_validate(data)

    @property
    def needs_torch(self) -> bool:
        return self.network.needs_torch

    @property
    def code(self) -> list[str]:
        """The import paths that the user has to name too, before the policy may play."""
        return code_to_play(self.network, self.transforms)

    def architecture(self, domain: Domain, options: Settings) -> Architecture:
        """Imports the code that the description names."""
        offered = domain.spec(options)
        sharing = self.policies or ("shared" if SHARED in self.hidden else "per_group")
        ids = self.groups if sharing == "per_group" else tuple(self.hidden)
        network = self.network.model_copy(update={"hidden": next(iter(self.hidden.values()), [])})
        flat_order = None
        if offered.image and self.observation_size == offered.observation_size + mlp.pixel_count(offered):
            flat_order = domain.flat_order(options)
            reads = replace(offered, observation_size=self.observation_size, features=(), image=None)
        else:
            reads = self._reads(domain, options, offered)
        for name in ["actions", "continuous", *(["groups"] if sharing == "per_group" else [])]:
            _check_fits(name, getattr(self, name), getattr(offered, name))
        return Architecture(offered, network, self.transforms, sharing, ids, reads, flat_order)

    def _reads(self, domain: Domain, options: Settings, offered: Spec) -> Spec:
        given = options.model_dump(mode="json")
        # Other code may mean something else by the same name.
        is_same_code = all(self.options.get(key) == given[key] for key in domain.code_options)
        if self.features and offered.features and is_same_code:
            names = {name: getattr(self, name) for name in ("features", "action_feature_names", "entity_features")}
            sizes: dict[str, Any] = {"observation_size": self.observation_size, "action_features": self.action_features}
            entities = offered.entities if self.entity_features else 0
            if self.image:
                _check_fits("image", self.image, offered.image)
            return replace(offered, **names, **sizes, entities=entities, image=self.image)
        reads = offered if self.features else domain.version_1_spec or offered
        for name in ("observation_size", "action_features", "image"):
            _check_fits(name, getattr(self, name), getattr(reads, name))
        return reads


def _check_fits(name: str, stored: Any, needed: Any) -> None:
    if stored != needed:
        raise InputError(f"the policy has {name} {stored}, but these options need {needed}")
