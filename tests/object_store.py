"""A store of whole objects in memory, as `fsspec+objects://`. Like S3, it has no folders, renames or appends."""

import io
from typing import ClassVar

import fsspec


class ObjectStore(fsspec.AbstractFileSystem):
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
