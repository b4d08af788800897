"""Names and label values that Kubernetes accepts, made from any text."""

import hashlib
import json
import re
import unicodedata

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?")


def is_dns_label(text: str) -> bool:
    return len(text) <= 63 and _DNS_LABEL.fullmatch(text) is not None


def namespace_problem(text: object) -> str | None:
    if is_dns_label(str(text)):
        return None
    return f"{text!r} is not a namespace's name, such as spark-jobs"


def is_dns_subdomain(text: str) -> bool:
    return len(text) <= 253 and all(_DNS_LABEL.fullmatch(part) for part in text.split("."))


def is_label_value(text: str) -> bool:
    return not text or (len(text) <= 63 and _LABEL_VALUE.fullmatch(text) is not None)


def is_label_key(text: str) -> bool:
    prefix, slash, name = text.rpartition("/")
    return bool(name) and is_label_value(name) and (not slash or is_dns_subdomain(prefix))


def digest(*parts: object, length: int) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


def slug(text: str, length: int) -> str:
    """The readable part of a name: it starts with a letter, as a Service's name must."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    words = re.sub(r"[^a-z0-9]+", "-", ascii_text.lower()).lstrip("-0123456789")
    return words[:length].rstrip("-") or "run"


def unique_name(readable: str, *identity: object) -> str:
    """A name of at most 40 characters, which leaves room for suffixes within a DNS label."""
    return f"{slug(readable, 27)}-{digest(readable, *identity, length=12)}"


def label_value(text: str) -> str:
    """The text itself where that is a valid label value, and otherwise a distinct stand-in."""
    return text if is_label_value(text) else unique_name(text)
