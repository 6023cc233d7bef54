"""Errors whose message is the whole story: it names the cause and the fix, so no traceback is shown."""


class SteerproofError(Exception):
    """Base of every error that steerproof raises on purpose."""


class InputError(SteerproofError, ValueError):
    """Something the user gave is wrong: a file, a profile key, a vector, a score."""


class RunStopped(SteerproofError):
    """No later claim could do better: a full disk, a bad key, a spent budget, a failed preflight."""
