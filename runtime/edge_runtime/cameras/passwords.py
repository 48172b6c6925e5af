"""A camera's address as it may be shown."""

import re

_HIDDEN = "..."
# Some recorders take the password in the path, as in /user=admin_password=secret_channel=1.
_SECRET_ONWARDS = re.compile(r"[?#].*|(pass|pw|token|key|secret|auth|cred|sig)[\w-]*\s*=.*", re.IGNORECASE | re.DOTALL)
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_HARMLESS_PROPERTY = re.compile(r"(?<= )(sensor[-_]id=\d+|device=/dev/[\w/.:-]+)(?=[ !])")


def is_url(source: str) -> bool:
    return bool(_SCHEME.match(source))


def is_pipeline(source: str) -> bool:
    return bool(re.match(r"[a-z][\w-]*(\s.*)?!\s*\w", source, re.DOTALL))


def without_passwords(source: str) -> str:
    """Errs towards hiding, because people type passwords with @, ? and / in them, and mistype the rest."""
    if is_pipeline(source):  # Any property may be a secret, so only those known not to be are kept.
        return " ".join([re.split(r"[\s!]", source)[0], *_HARMLESS_PROPERTY.findall(source), "!", _HIDDEN])
    scheme = found[0] if (found := _SCHEME.match(source)) else ""
    user, _, address = source[len(scheme) :].rpartition("@")
    if _SECRET_ONWARDS.search(user):  # The @ may be inside a secret, and then what follows it is no host.
        return scheme + _HIDDEN
    if user and not scheme and ":" not in user:  # A file, such as clip@2x.mp4.
        address = source
    return scheme + _SECRET_ONWARDS.sub("", address)
