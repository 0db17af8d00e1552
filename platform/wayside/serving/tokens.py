"""Tokens and keys from the environment, and the addresses that stay on this machine."""

import ipaddress
import os
import re

from wayside_envs.errors import InputError

TOKEN = "WAYSIDE_TOKEN"
"""The variable that holds the token of `wayside serve`."""


def read_secret(variable: str) -> str | None:
    """Checked here, since an HTTP library would quote a bad one in its error."""
    secret = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[!-~]*", secret):
        raise InputError(f"{variable}: may hold only ASCII letters, digits and punctuation")
    return secret or None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
