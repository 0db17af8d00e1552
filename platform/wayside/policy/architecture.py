"""All that a policy is apart from its weights: what it reads, its kind of network, and whom each network serves."""

import copy
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from wayside.policy.transforms import Columns, Transforms, chain, imported, name_of
from wayside_envs.contract import Rows, Settings, Spec
from wayside_envs.errors import InputError

SHARED = "shared"
ACTION_PREFIX = "action."
MAX_POLICIES = 256

Sharing = Literal["shared", "per_group", "per_agent"]


class Network(Settings):
    kind: Literal["mlp", "gru", "attention", "cnn"] = "mlp"
    """`gru` remembers, `attention` reads the row's entities, and `cnn` its image."""
    own_class: str | None = Field(default=None, alias="class")
    """The import path of your own torch module, in place of a kind."""
    kwargs: dict[str, JsonValue] = Field(default={})
    """That module's arguments."""
    hidden: list[Annotated[int, Field(ge=1, le=8192)]] = Field(default=[128, 128], min_length=1, max_length=16)
    """The widths of the ReLU layers, in the actor and in the critic."""
    width: int = Field(default=64, ge=1, le=8192)
    """The size of what a GRU, attention or convolutions add to the observation."""
    heads: int = Field(default=4, ge=1, le=64)
    """The parts of that width which each attend in their own way."""
    sequence_length: int = Field(default=16, ge=1, le=1024)
    """How many of an agent's decisions a gradient reaches back through. Its memory itself is never cut."""
    critic_agents: int = Field(default=0, ge=0, le=1024)
    """If above 0, MAPPO's critic also attends to up to this many of the scene's other agents."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.own_class and self.kind != "mlp":
            raise ValueError("give kind or class, and not both")
        if self.kwargs and not self.own_class:
            raise ValueError("kwargs are for your own class, and none is named")
        if self.width % self.heads and (self.kind == "attention" or self.critic_agents):
            raise ValueError(f"width ({self.width}) is no multiple of heads ({self.heads})")
        return self

    def of_actor(self) -> dict[str, Any]:
        """The fields that a trained actor fixes."""
        return {name: getattr(self, name) for name in ("kind", "own_class", "kwargs", "hidden", "width", "heads")}

    @property
    def unread(self) -> set[str]:
        """The fields that were changed from their defaults, to no effect on this kind of network."""
        is_read = {
            "width": self.kind != "mlp" or self.critic_agents,
            "heads": self.kind == "attention" or self.critic_agents,
            "sequence_length": self.kind == "gru" or self.own_class,
        }
        return {
            name for name in is_read if not is_read[name] and getattr(self, name) != Network.model_fields[name].default
        }

    @property
    def needs_torch(self) -> bool:
        return self.kind not in ("mlp", "attention") or self.own_class is not None

    @property
    def is_mlp(self) -> bool:
        return self.kind == "mlp" and self.own_class is None


def policy_ids(sharing: Sharing, spec: Spec, agents: int = 0) -> tuple[str, ...]:
    """`agents` is the most that a scene has."""
    if sharing != "per_agent":
        return (SHARED,) if sharing == "shared" else spec.groups
    if agents > MAX_POLICIES:
        raise InputError(f"per_agent allows up to {MAX_POLICIES} agents, and a scenario has {agents:,}")
    return tuple(f"agent_{number}" for number in range(agents))


def code_to_play(network: Network, transforms: Transforms) -> list[str]:
    """The import paths without which such a policy cannot act."""
    return [name for name in [network.own_class or "", *map(name_of, transforms.observation)] if name and ":" in name]


class Architecture:
    """Making one imports the code that it names. It then pickles with that code."""

    def __init__(
        self,
        offered: Spec,
        network: Network | None = None,
        transforms: Transforms | None = None,
        sharing: Sharing = "shared",
        ids: tuple[str, ...] = (SHARED,),
        reads: Spec | None = None,
        flat_order: np.ndarray | slice | None = None,
    ) -> None:
        """`reads` is an earlier form of the domain's `offered` spec, whose features it must still have.

        With a `flat_order`, the policy reads the values and the raw pixels as one observation, in that order.
        """
        self.network, self.transforms = network or Network(), transforms or Transforms()
        self.sharing, self.ids, self._flat_order = sharing, ids, flat_order
        self.own_class: Any = imported(self.network.own_class) if self.network.own_class else None
        self._offered, self._read = offered, reads or offered
        self.reads = self._needed(self._read)
        self._columns, self._entity_columns = _selection(self.reads, offered)
        self._transform = chain(self.transforms.observation)
        self.spec = self._transformed_spec() if self.transforms.observation else self.reads
        """What the networks get."""
        self._clears_absent = bool(self.own_class and self.reads.entities)
        self._changes_rows = self.reads != offered or bool(self.transforms.observation) or self._clears_absent

    def changed(self, network: Network, transforms: Transforms) -> "Architecture":
        """With other settings, for the same features and agents."""
        if (network.kind, network.own_class, transforms) == (
            self.network.kind,
            self.network.own_class,
            self.transforms,
        ):
            # A runner could not import code from a notebook again.
            same_code = copy.copy(self)
            same_code.network = network
            return same_code
        return Architecture(self._offered, network, transforms, self.sharing, self.ids, self._read, self._flat_order)

    def prepare(self, rows: Rows) -> Rows:
        """The domain's rows as the networks get them."""
        if not self._changes_rows:
            return rows
        if self._flat_order is not None:
            flat = np.hstack([rows.observation, rows.image.reshape(-1, np.prod(rows.image.shape[1:]))])
            rows = rows._replace(observation=np.ascontiguousarray(flat[:, self._flat_order]))
        if self._columns is not None:
            rows = rows._replace(observation=rows.observation.take(self._columns, axis=1))
        if self.transforms.observation:
            rows = rows._replace(observation=_joined(self._transformed(rows), rows))
        if not self.reads.entities:
            rows = rows._replace(entities=None, entity_mask=None)
        elif self._entity_columns is not None:
            rows = rows._replace(entities=rows.entities.take(self._entity_columns, axis=2))
        if self._clears_absent:
            rows = rows._replace(entities=np.where(rows.entity_mask[..., None], rows.entities, 0))
        return rows if self.reads.image else rows._replace(image=None)

    def members(self, rows: Rows) -> dict[str, np.ndarray]:
        """The indices of each policy's rows, for the policies that have any."""
        if self.sharing == "shared":
            return {SHARED: np.arange(len(rows.agent))}
        owners = rows.group if self.sharing == "per_group" else rows.agent
        if owners.max(initial=0) >= len(self.ids):
            raise InputError(f"the policy has a network for each of {len(self.ids)} agents, and the scenario has more")
        return {self.ids[owner]: np.flatnonzero(owners == owner) for owner in np.unique(owners)}

    def _needed(self, spec: Spec) -> Spec:
        kind = self.network.kind
        if kind == "attention" and not spec.entities:
            raise InputError("attention needs entities, and the domain gives none")
        if kind == "cnn" and not spec.image:
            raise InputError("cnn needs images, and the domain gives none")
        return spec if kind == "attention" or self.own_class else replace(spec, entities=0, entity_features=())

    def _transformed(self, rows: Rows) -> Columns:
        spec, common = self.reads, self.reads.common_size
        columns = dict(zip(_common_names(spec), rows.observation[:, :common].T, strict=True))
        own = rows.observation[:, common:].reshape(*rows.mask.shape, spec.action_features).transpose(2, 0, 1)
        columns |= {ACTION_PREFIX + name: values for name, values in zip(_action_names(spec), own, strict=True)}
        # The transforms get a copy, so that one which works in place leaves the domain's rows as they were.
        return self._transform({name: column.copy() for name, column in columns.items()}, rows)

    def _transformed_spec(self) -> Spec:
        with np.errstate(all="ignore"):
            columns = self._transformed(Rows.blank(1, self.reads))
        common = tuple(name for name, column in columns.items() if np.ndim(column) == 1)
        own = tuple(name.removeprefix(ACTION_PREFIX) for name, column in columns.items() if np.ndim(column) == 2)
        size = len(common) + len(self.reads.actions) * len(own)
        if not common and not self.reads.image:
            raise InputError("the transforms leave no feature")
        return replace(
            self.reads, observation_size=size, features=common, action_features=len(own), action_feature_names=own
        )


def _common_names(spec: Spec) -> tuple[str, ...]:
    return spec.features or tuple(map(str, range(spec.common_size)))


def _action_names(spec: Spec) -> tuple[str, ...]:
    return spec.action_feature_names or tuple(map(str, range(spec.action_features)))


def _joined(columns: Columns, rows: Rows) -> np.ndarray:
    common = [column for column in columns.values() if np.ndim(column) == 1]
    own = [column for column in columns.values() if np.ndim(column) == 2]
    parts = [np.array(common, np.float32).reshape(len(common), len(rows.agent)).T]
    if own:
        parts.append(np.stack(own, axis=2).reshape(len(rows.agent), rows.mask.shape[1] * len(own)))
    return np.ascontiguousarray(np.hstack(parts), np.float32)


def _selection(reads: Spec, offered: Spec) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Where the features that are read lie among those offered, in a row and in an entity. None means all, in order."""

    def places(wanted: tuple[str, ...], given: tuple[str, ...]) -> np.ndarray:
        index = {name: place for place, name in enumerate(given)}
        if missing := [name for name in wanted if name not in index]:
            raise InputError(f"the policy reads the feature {missing[0]!r}, which these options do not give")
        return np.array([index[name] for name in wanted], np.intp)

    def unless_all(columns: np.ndarray, size: int) -> np.ndarray | None:
        return None if np.array_equal(columns, np.arange(size)) else columns

    entities = None
    if reads.entities:
        entities = unless_all(places(reads.entity_features, offered.entity_features), len(offered.entity_features))
    if not (reads.features and offered.features):
        return None, entities
    starts = offered.common_size + offered.action_features * np.arange(len(offered.actions))
    own = starts[:, None] + places(_action_names(reads), _action_names(offered))
    return unless_all(np.r_[places(reads.features, offered.features), own.ravel()], offered.observation_size), entities
