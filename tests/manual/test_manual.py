"""The manual's snippets run, its commands parse, its links lead somewhere, and every shipped config loads."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from shared_data import DISPLIB, ECML, RESCO, needs_data, needs_displib, needs_resco
from wayside.cli.main import app
from wayside.config import find_config, is_sweep, load_experiment, shipped_configs
from wayside.document import Document
from wayside.sweep.checks import check_sweep
from wayside.sweep.config import Sweep
from wayside_envs.rail.files.writing import write_scenario
from wayside_envs.registry import load_domain, open_sources

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}
RUN_BY_OTHER_TESTS = {"adding.md", "cargo-files.md", "replays.md", "serving.md"}
"""Their snippets need more than a folder to run in."""
MARKS = {
    "rail-files.md": needs_data,
    "rail-ecml": needs_data,
    "signals-sumo": needs_resco,
    "dispatch-displib": needs_displib,
}
USERS_PART = {
    "dispatch-displib": [f"generator.problems={DISPLIB}/problems.zip"],
    "rail-ecml": [f"generator.map={ECML}/level_0_scenario_1.pkl", f"generator.stations_file={ECML}/stations.pkl"],
    "signals-sumo": [f"curriculum.stages.0.scenarios={RESCO}/cologne1/cologne1.sumocfg"],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)


def marked(names):
    return [pytest.param(name, marks=MARKS.get(name, ())) for name in names]


def pages_with(language):
    return marked(page for page in PAGES if page not in RUN_BY_OTHER_TESTS and blocks(page, language))


def experiments_of(config, overrides=()):
    if is_sweep(Document.read(find_config(config))):
        return check_sweep(Sweep(str(config), [*overrides]))
    return [load_experiment(config, overrides)]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", marked(shipped_configs()))
def test_a_shipped_config_loads_and_each_of_its_scenarios_can_be_drawn(name):
    experiment = experiments_of(name, USERS_PART.get(name, ()))[0]
    for source in [*experiment.validation, *(source for stage in experiment.stages for source in stage)]:
        assert 1 <= source.draw(0).agent_count <= source.max_agents


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_snippets_run(page, request):
    for file in [*ECML.glob("*"), ROOT / "examples"]:
        Path(file.name).symlink_to(file)
    for snippet in blocks(page, "python"):
        if "ray_session" in snippet:
            request.getfixturevalue("ray_running")
        exec(compile(snippet, page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_yaml_snippets_load(page):
    rail = load_domain("rail")
    Path("levels").mkdir()
    write_scenario(open_sources(rail, "rail/small")[0].draw(0), Path("levels/first.pkl"))
    for snippet in blocks(page, "yaml"):
        is_part_of_a_sweep = snippet.startswith("space:")
        Path("snippet.yaml").write_text("base: rail-quick\n" * is_part_of_a_sweep + snippet.replace(".zip", ""))
        assert experiments_of("snippet.yaml")


def test_commands_parse():
    scripts = [script.replace("\\\n", "") for page in PAGES for script in blocks(page, "sh")]
    lines = [found for script in scripts for found in re.findall(r"(?:^| )wayside ([^&|>\n]*)", script, re.MULTILINE)]
    assert len(lines) > 20
    group = typer.main.get_command(app)
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        if name.startswith("-"):
            assert name in [flag for option in group.params for flag in option.opts]
        else:
            group.commands[name].make_context(name, words)


def test_links_lead_to_a_file_and_a_heading_and_the_readme_lists_every_page():
    linked = set()
    for page in PAGES.values():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
            if page.name == "README.md":
                linked.add(file.name)
    assert {*PAGES} - linked == {"README.md"}
