"""Ed25519 keys, in the PEM files that openssl also reads and writes."""

import codecs
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edge_galleries.atomic import flush
from edge_galleries.errors import InputError

_MOST_BYTES = 16_384


def write_keys(path: Path) -> Path:
    """Writes a new private key that only its owner can read. Returns the path of its public half."""
    key, public = Ed25519PrivateKey.generate(), path.parent / f"{path.name}.pub"
    files = (
        (path, 0o600, key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())),
        (public, 0o644, key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)),
    )
    made = []
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for each, mode, data in files:
            with os.fdopen(os.open(each, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                made.append(each)
                file.write(data)
            flush(each)
    except OSError as error:
        for each in made:
            each.unlink()
        if isinstance(error, FileExistsError):
            raise InputError(f"{error.filename} exists, so it was left alone. Choose another name.") from error
        raise InputError(f"The key {path} cannot be written: {error.strerror}.") from error
    return public


def read_private_key(path: Path) -> Ed25519PrivateKey:
    text = _read(path)
    if b"PUBLIC KEY" in text:
        raise InputError(f"{path} is a public key. Publishing needs the private one, whose name has no .pub.")
    try:
        key = pem.load_pem_private_key(text, password=None)
    except TypeError as error:
        raise InputError(f"The key {path} has a passphrase, and publish cannot ask for it.") from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise _not_a_key(path) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise _not_a_key(path)
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    text = _read(path)
    if b"PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key, which a station must not hold. Give --trust the .pub file.")
    try:
        key = pem.load_pem_public_key(text)
    except (ValueError, UnsupportedAlgorithm) as error:
        raise _not_a_key(path) from error
    if not isinstance(key, Ed25519PublicKey):
        raise _not_a_key(path)
    return key


def key_id(key: Ed25519PublicKey) -> str:
    return key.public_bytes(pem.Encoding.Raw, pem.PublicFormat.Raw).hex()


def _read(path: Path) -> bytes:
    """Undoes what editors, mail and PowerShell do to a text file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES)
    except OSError as error:
        raise InputError(f"The key {path} cannot be read: {error.strerror}.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = data.decode("utf-16" if wide else "utf-8-sig", errors="replace").splitlines()
    return "".join(f"{line.strip()}\n" for line in lines if line.strip()).encode()


def _not_a_key(path: Path) -> InputError:
    return InputError(f"{path} is not an Ed25519 key in PEM form. Make one with edge-gallery keygen.")
