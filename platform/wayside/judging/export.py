"""Writing a policy out for use elsewhere, in its domain's format."""

import pkgutil
import shutil
from pathlib import Path

from wayside.judging.lineup import Words, load_players
from wayside.player import Options, baselines_of, fetched, find_export, shipped_policies
from wayside.policy.description import Acting
from wayside.storage.outputs import filling
from wayside.storage.paths import locate, staging
from wayside_envs.contract import Domain
from wayside_envs.errors import InputError


def export_policy(
    policy: str | Path,
    out: str | Path,
    *,
    options: Options = (),
    domain: str | Domain | None = None,
    acting: Acting | None = None,
) -> None:
    """Fill a new folder. The export plays under the options and in the way that an evaluation would."""
    [player] = load_players(Words([policy], []), domain, options, acting).values()
    if player.domain.exporter is None:
        raise InputError(f"{policy}: the domain {player.domain.name} has no format to export to")
    if not player.network and policy not in baselines_of(player.domain):
        raise InputError(f"{policy}: a language model cannot be exported")
    if locate(out).exists():
        raise InputError(f"{out}: already exists, and export never overwrites anything; name a new folder")
    with staging() as changed, filling(out) as folder, locate(out).failing("written"):
        try:
            if player.network and acting:
                player.network.save(changed)
            given = changed if acting else _stored(policy, player.domain)
            pkgutil.resolve_name(player.domain.exporter)(given, folder, player.options)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise


def _stored(policy: str | Path, domain: Domain) -> str | Path | None:
    """A name as it is, and else the folder of the policy's files."""
    if policy in [*baselines_of(domain), *shipped_policies(domain)]:
        return policy
    with fetched(policy) as path:
        return find_export(path)
