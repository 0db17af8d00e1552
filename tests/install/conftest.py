"""The wheel, in an environment of its own that borrows the dependencies of the running one."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import wayside_envs
from wayside_envs.registry import domain_of, open_sources

ROOT = Path(__file__).parents[2]
PACKAGES = ["bridge/wayside_flatland", "configs", "envs/wayside_envs", "platform/wayside"]


def uv(*arguments):
    done = subprocess.run([sys.executable, "-m", "uv", *arguments, "--offline", "--no-cache"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def reuse_kernels(site):
    """Numba accepts its cache for the same source elsewhere. What is compiled here serves the other tests too."""
    for name in ("rail/small", "cargo/task_1_time", "signals/easy", "logiflow/easy", "dispatch/small"):
        domain = domain_of(name)
        domain.referee(open_sources(domain, name)[0].draw(0), domain.options()).reset()
    compiled = Path(wayside_envs.__file__).parent
    for file in compiled.glob("**/__pycache__/*.nb[ic]"):
        copy = site / "wayside_envs" / file.relative_to(compiled)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    home = tmp_path_factory.mktemp("installed")
    # A copy is built, since a build leaves its files behind and would pack those of an earlier one.
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, home / "source" / folder, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for file in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, home / "source")
    uv("build", home / "source", "--wheel", "--no-build-isolation", "--python", sys.executable, "--out-dir", home)
    sources = [file for folder in PACKAGES for file in (home / "source" / folder).rglob("*") if file.is_file()]
    shutil.rmtree(home / "source")

    venv.create(home / "env", symlinks=True)
    paths = sysconfig.get_paths("venv", {"base": home / "env", "platbase": home / "env"})
    site, scripts, (wheel,) = Path(paths["purelib"]), Path(paths["scripts"]), home.glob("*.whl")
    uv("pip", "install", wheel, "--no-deps", "--python", scripts / "python")
    # Python reads no .pth file in a folder that one names, so an editable install of the checkout stays out.
    borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (site / "borrowed.pth").write_text("\n".join(borrowed))
    reuse_kernels(site)

    (home / "work").mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "WAYSIDE"))}
    variables |= {"PATH": f"{scripts}{os.pathsep}{os.defpath}", "COLUMNS": "200"}

    def start(program, *arguments, **streams):
        command = [scripts / program, *arguments]
        return subprocess.Popen(command, cwd=home / "work", env=variables, text=True, **streams)

    def run(program, *arguments):
        process = start(program, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        return output

    names = [file.relative_to(home / "source").as_posix() for file in sources]
    return SimpleNamespace(
        root=ROOT, work=home / "work", site=site, borrowed=borrowed, sources=names, start=start, run=run
    )


@pytest.fixture(scope="module")
def wayside(installed):
    """Runs a command of the installed package, checks its status, and gives its output."""
    script = shutil.copy(Path(__file__).with_name("command_runner.py"), installed.work.parent)
    with installed.start("python", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as runner:

        def run(*arguments, status=0, folder=installed.work):
            print(json.dumps([str(folder), [*map(str, arguments)]]), file=runner.stdin, flush=True)
            ended, output = json.loads(runner.stdout.readline())
            assert ended == status, output
            return output

        yield run
        runner.communicate()


@pytest.fixture
def job_server():
    """Answers as Ray's does, keeps what it is sent by the request's method, and then turns the job down."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.received[self.command] = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response({"GET": 200 if self.path == "/api/version" else 404, "PUT": 200}.get(self.command, 503))
            self.end_headers()
            self.wfile.write(b'{"version": "4", "ray_version": "2.61.0"}')

        do_GET = do_PUT = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()
