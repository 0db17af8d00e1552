"""Paths and URIs, as inputs and as outputs."""

import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

from object_store import ObjectStore, s3_server, sealed
from wayside.storage import paths
from wayside.storage.paths import local_copy, locate
from wayside.storage.versioned import NewerFormatError, read_versioned
from wayside_envs.errors import InputError

LOCAL_USE = """
import sys
from wayside.storage import paths, versioned
(paths.locate("a") / "b.json").write(b'{"format": 1}')
versioned.read_versioned(paths.local_copy("a/b.json"), "a test", 1)
assert not {"pyarrow", "numpy"} & {*sys.modules}
"""


def test_local_paths_need_no_pyarrow(tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-c", LOCAL_USE], cwd=tmp_path, check=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert local_copy("~/missing") == tmp_path / "missing"
    assert local_copy(f"file://{tmp_path}/a") == tmp_path / "a"


@sealed
def test_an_input_on_s3_is_downloaded_once_under_its_own_name():
    with s3_server() as s3:
        s3.put("maps/north/a.json", b"1")
        s3.put("maps/north/more/b.json", b"22")
        s3.put("maps/north-east/c.json", b"3")
        file, folder = local_copy(s3.uri("maps/north/a.json")), local_copy(s3.uri("maps/north/"))
        assert (file.name, file.read_bytes(), folder.name) == ("a.json", b"1", "north")
        assert paths.files_within(folder) == ["a.json", "more/b.json"]
        assert local_copy(s3.uri("maps/north/")) == folder
        s3.put("maps/north/a.json", b"changed")
        assert (local_copy(s3.uri("maps/north/")) / "a.json").read_bytes() == b"changed"
        with pytest.raises(InputError, match=r"s3://bucket/maps/nor\?.*: no such file or folder"):
            local_copy(s3.uri("maps/nor"))


def test_a_download_stays_in_its_folder(monkeypatch):
    monkeypatch.setattr(ObjectStore, "objects", {"bucket/maps/../outside": b""})
    with pytest.raises(InputError, match="not a name within a folder"):
        local_copy("fsspec+objects://bucket/maps")


def test_a_filesystem_with_true_folders_gets_them(tmp_path):
    (locate(f"fsspec+local://{tmp_path}/new") / "deep/file").write(b"1")
    assert (tmp_path / "new/deep/file").read_bytes() == b"1"


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("nothing://a/b", "cannot be opened"),
        ("nothing://key:hush@bucket/run", "holds a secret"),
        (Path("s3://bucket/run"), "needs two slashes"),
        (PureWindowsPath("s3://bucket/run"), "needs two slashes"),
    ],
)
def test_a_bad_uri_is_refused(uri, message):
    with pytest.raises(InputError, match=message) as error:
        locate(uri)
    assert "hush" not in str(error.value)


def test_names_within_a_folder_have_forward_slashes_on_windows():
    class Listed(PureWindowsPath):
        def rglob(self, _):
            return [self / "policy" / "policy.json"]

        def is_file(self):
            return True

    assert paths.files_within(Listed(r"C:\runs\a")) == ["policy/policy.json"]


@pytest.mark.parametrize("path", ["C://runs/a", r"C:\runs\a", r"\\?\C:\runs"])
def test_a_windows_path_is_no_uri(path):
    assert str(locate(path) / "policy") == f"{Path(path)}/policy"


@pytest.mark.parametrize(
    "content",
    ["", "[]", "{}", '{"format": "1"}', '{"format": true}', '{"format": 0}', pytest.param("[" * 10**5, id="deep")],
)
def test_a_file_without_a_format_number_is_damaged(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=r"a\.json: damaged, or not a plan"):
        read_versioned(tmp_path / "a.json", "a plan", 2)


def test_a_newer_format_is_told_from_damage(tmp_path):
    (tmp_path / "a.json").write_text('{"format": 3}')
    assert read_versioned(locate(tmp_path) / "a.json", "a plan", 3) == {"format": 3}
    with pytest.raises(NewerFormatError, match="has format 3, and this Wayside reads up to 2"):
        read_versioned(tmp_path / "a.json", "a plan", 2)
