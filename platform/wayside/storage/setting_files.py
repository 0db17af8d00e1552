"""The files that settings name, such as a generator's map, which may be storage URIs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from wayside.storage.paths import is_uri, local_copy


def with_local_files(
    model: type[BaseModel], settings: Mapping[str, Any], fetch: Callable[[str], Any] = local_copy
) -> Any:
    """The settings as written, with a download in place of each URI that the model takes for a `Path`."""

    def localized(written: Any, read: Any) -> Any:
        if isinstance(read, Path) and is_uri(written):
            return fetch(written)
        if isinstance(written, Mapping) and isinstance(read, BaseModel | Mapping):
            return {name: localized(value, dict(read).get(name)) for name, value in written.items()}
        if isinstance(written, list | tuple) and isinstance(read, list | tuple) and len(written) == len(read):
            return type(written)(map(localized, written, read))
        return written

    return localized(settings, model.model_validate(settings)) if "://" in repr(settings) else settings
