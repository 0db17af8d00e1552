"""The base of all settings, which takes no value for something that its user did not write."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidatorFunctionWrapHandler, field_validator

DOTTED = re.compile(r"[-+]?[1-9]\d{0,2}\.000")


class Dotted(float):
    """A number written as `100.000`: a hundred to some, and a hundred thousand to others."""


class Settings(BaseModel):
    """Base of everything that users write in a config."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, serialize_by_alias=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _is_read_as_written(cls, written: Any, read: ValidatorFunctionWrapHandler) -> Any:
        value = read(written)
        _check_reading(written, value)
        return value


def _check_reading(written: Any, value: Any) -> None:
    if isinstance(written, bool) and isinstance(value, int | float) and not isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(written).lower()}")
    is_dotted = isinstance(written, Dotted) or (isinstance(written, str) and DOTTED.fullmatch(written.strip()))
    if is_dotted and isinstance(value, int):
        raise ValueError(f"{value:.3f} could mean {value} or {value * 1000}; write the one that you mean")
    if isinstance(written, Mapping) and isinstance(value, Mapping):
        written, value = [*written.values()], [*value.values()]
    if isinstance(written, list | tuple) and isinstance(value, list | tuple):
        for pair in zip(written, value, strict=False):
            _check_reading(*pair)
