"""The two ways in which a command fails without being at fault itself."""


class InputError(ValueError):
    """Bad input. The message is one line that names the file, the place and the cause."""


class RunError(RuntimeError):
    """The input was good, but the work failed: a process was lost, the storage is down, or the loss diverged."""
