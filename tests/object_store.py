"""Object stores to test against.

In memory, as `fsspec+objects://`, for tests that watch each change. And a real S3 server:

    @sealed
    def test_something(tmp_path):
        with s3_server() as s3:
            main(["evaluate", ..., "--json", s3.uri("scores.json")])
            assert s3.objects()["scores.json"]
"""

import functools
import io
import logging
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from typing import ClassVar
from unittest import mock

import fsspec
import psutil
import pytest

SEAL = [
    *["unshare", "--user", "--map-root-user", "--net"],
    *["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "--"],
]
BUCKET = "bucket"


def is_sealed():
    return [name for name, state in psutil.net_if_stats().items() if state.isup] == ["lo"]


def sealed(test):
    """S3 clients probe metadata addresses, so the test runs where there is only loopback, if need be in a new pytest.

    Its fixtures are set up on both sides, so it should take only cheap ones.
    """

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        if is_sealed():
            return test(*arguments, **fixtures)
        try:
            subprocess.run([*SEAL, "true"], check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs unshare, to give the test a network of its own")
        name = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)").partition("::")[2]
        file = sys.modules[test.__module__].__file__
        command = [*SEAL, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"{file}::{name}"]
        inner = subprocess.run(command, cwd=os.path.dirname(file), capture_output=True, text=True, check=False)  # noqa: PTH120
        assert inner.returncode == 0 and "1 passed" in inner.stdout, inner.stdout + inner.stderr
        return None

    return run


class S3:
    """One bucket. Wayside reaches it through a relay that can fail; `objects` and `put` go round that."""

    def __init__(self, client):
        self._client, self.fault, self.port = client, None, None
        self.requests = []
        """The method, path and query of each of Wayside's requests that reached the server."""

    def uri(self, key):
        return f"s3://{BUCKET}/{key}?endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"

    def objects(self):
        """The content of each object, by key."""
        listed = self._client.list_objects_v2(Bucket=BUCKET).get("Contents", [])
        return {o["Key"]: self._client.get_object(Bucket=BUCKET, Key=o["Key"])["Body"].read() for o in listed}

    def put(self, key, content):
        self._client.put_object(Bucket=BUCKET, Key=key, Body=content)


@contextmanager
def s3_server():
    """Set `fault` to "drop" and connections are cut, to "hang" and they get no answer, or to None."""
    assert is_sealed(), "mark the test with @sealed"
    import boto3
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    def recording(environ, start):
        if "Boto3" not in environ.get("HTTP_USER_AGENT", ""):
            s3.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"]))
        return app(environ, start)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", server.port)) as upstream:
                other = {self.request: upstream, upstream: self.request}
                while s3.fault != "drop":
                    for source in select.select([*other], [], [], 0.1)[0]:
                        if not (data := source.recv(2**16)):
                            return
                        if not s3.fault:
                            other[source].sendall(data)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    variables = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true"}
    app = create_backend_app("s3")
    server = make_server("127.0.0.1", 0, recording, threaded=True)
    with mock.patch.dict(os.environ, variables), socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        client = boto3.client("s3", region_name="us-east-1", endpoint_url=f"http://127.0.0.1:{server.port}")
        s3 = S3(client)
        s3.port, relay.daemon_threads = relay.server_address[1], True
        for listener in (server, relay):
            threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            client.create_bucket(Bucket=BUCKET)
            yield s3
        finally:
            for key in s3.objects():
                client.delete_object(Bucket=BUCKET, Key=key)
            s3.fault = "drop"
            for listener in (server, relay):
                listener.shutdown()
            server.server_close()


class ObjectStore(fsspec.AbstractFileSystem):
    """Like S3, it has no folders, renames or appends."""

    protocol = "objects"
    objects: ClassVar = {}
    after_change = staticmethod(lambda: None)

    def info(self, path, **kwargs):
        if path in self.objects:
            return {"name": path, "type": "file", "size": len(self.objects[path])}
        if any(key.startswith(f"{path}/") for key in [*self.objects]):
            return {"name": path, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **kwargs):
        inside = {key.removeprefix(f"{path}/").split("/")[0] for key in [*self.objects] if key.startswith(f"{path}/")}
        names = [f"{path}/{name}" for name in sorted(inside)]
        return [self.info(name) for name in names] if detail else names

    def _open(self, path, mode="rb", **kwargs):
        return {"rb": lambda: io.BytesIO(self.objects[path]), "wb": lambda: Upload(path)}[mode]()

    def rm(self, path, recursive=False, maxdepth=None):
        # Backwards, so that a caller cannot count on the order.
        for key in sorted((key for key in [*self.objects] if key == path or key.startswith(f"{path}/")), reverse=True):
            del self.objects[key]
            ObjectStore.after_change()

    def mv(self, *args, **kwargs):
        raise NotImplementedError("objects cannot be renamed")


class Upload(io.BytesIO):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def close(self):
        if not self.closed:
            ObjectStore.objects[self.path] = self.getvalue()
            ObjectStore.after_change()
        super().close()


fsspec.register_implementation("objects", ObjectStore)
