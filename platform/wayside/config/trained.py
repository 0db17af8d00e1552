"""The policies that a config names: one to start from, and one to learn from."""

import re

from wayside.config.schema import Config
from wayside.player import find_export, is_language_model, shipped_policies
from wayside.policy import NetworkPolicy
from wayside.policy.description import Description
from wayside.policy.transforms import imported
from wayside.storage.paths import local_copy
from wayside_envs.contract import Domain, PolicyFactory, Settings
from wayside_envs.errors import InputError
from wayside_envs.registry import suggest


def starting_policy(config: Config, domain: Domain, options: Settings) -> NetworkPolicy | None:
    """The config may leave out what the policy fixes, but not contradict it."""
    if config.start_from is None:
        return None
    start = _trained(config.start_from, config, domain, options, [], "network.class or transforms.observation")
    if start.architecture.sharing != config.policies:
        raise InputError(f"{config.start_from}: was not trained with `policies: {config.policies}`")
    for name, value in start.architecture.network.of_actor().items():
        if name in config.network.model_fields_set and getattr(config.network, name) != value:
            key = type(config.network).model_fields[name].alias or name
            raise InputError(f"{config.start_from}: has network.{key} {value}, and the config has another")
    observation = start.architecture.transforms.observation
    if "observation" in config.transforms.model_fields_set and config.transforms.observation != observation:
        raise InputError(f"{config.start_from}: has transforms.observation {observation}, and the config has others")
    return start


def teacher_of(config: Config, domain: Domain, options: Settings) -> PolicyFactory | None:
    if config.teacher is None or config.teacher.is_self:
        return None
    name, rules = config.teacher.policy, {f"{domain.name}/{rule}": rule for rule in domain.baselines}
    if rules.get(name) in domain.steering_baselines:
        raise InputError(f"{name}: changes the simulator itself, so its actions hold nothing to imitate")
    if name in rules:
        return domain.baselines[rules[name]]
    if is_language_model(name, domain):
        raise InputError(f"{name}: a language model plays one episode, and a teacher follows many at once")
    if re.fullmatch(r"[\w.]+:[\w.<>]+", name):
        if not callable(factory := imported(name)):
            raise InputError(f"{name}: should be a function (simulator, seed) that returns a policy")
        return factory
    return _trained(name, config, domain, options, [*rules, "self"], "teacher.code").factory


def _trained(
    name: str, config: Config, domain: Domain, options: Settings, others: list[str], key: str
) -> NetworkPolicy:
    shipped = shipped_policies(domain)
    folder = find_export(shipped.get(name) or local_copy(name))
    if folder is None:
        raise InputError(f"{name}: is not a trained policy{suggest(name, [*shipped, *others])}")
    for path in Description.read(folder).code:
        if path not in config.code:
            raise InputError(f"{name}: runs the code {path}; if you trust it, name that in {key} too")
    return NetworkPolicy.load(folder, domain, options, config.code)
