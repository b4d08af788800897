"""Telling credentials from other text: by the name they go under, or by how they are written."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

_CREDENTIAL = re.compile(
    r"secret|passw(or)?d|passphrase|token(?!iz)|credential|authorization|jaas.config"
    r"|(access|account|api|app|private|encryption|license|sas).?key|connection.?string"
    r"|user.info|redis.auth$|(?<![a-z])(pwd|pass|sas|sig)(?![a-z])",
    re.IGNORECASE,
)
# Such as `fs.s3a.aws.credentials.provider`, `PASSWORD_FILE` and `secretName`.
_ABOUT_A_CREDENTIAL = re.compile(
    r"(provider|file|path|dir|type|class|impl|endpoint|ur[il]|enabled|name|ref|algorithm|regex"
    r"|length|interval|timeout|wait|bits|ratio"
    r"|(?<![a-z])(max|num).tokens|^GOOGLE_APPLICATION_CREDENTIALS)$",
    re.IGNORECASE,
)
_NOT_A_VALUE = re.compile(r"|true|false|\$\(\w+\)|\$\{[\w.:]+\}", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?:://[^/\s:@]{0,256}:|:oracle:\w{1,8}:\w{1,128}/)([^/\s]{1,1024})@")
_ASSIGNMENT = re.compile(r"""(?<![\w.-])([\w.-]++)(?:=|"\s?:\s?(?="))""")
_ASSIGNED = re.compile(r""""([^"]*)"|'([^']*)'|([^\s;&"']*)""")
_FLAG = re.compile(r"--?[\w.-]+")
_LINE = re.compile(r"""^[ \t-]*+["']?([\w.-]++)["']?[ \t]*[:= \t][ \t]*+(.+)""", re.MULTILINE)


def is_credential(name: str, value: str) -> bool:
    """Whether a setting, variable or flag of this name holds a credential."""
    if _NOT_A_VALUE.fullmatch(value) or not _CREDENTIAL.search(name):
        return False
    return not _ABOUT_A_CREDENTIAL.search(name)


def credential_spans(name: str, text: str) -> list[Span]:
    """Where the text, which goes under this name, holds credentials."""
    flag, _, value = text.partition("=")
    if is_credential(name, text):
        return [(0, len(text))]
    if _FLAG.fullmatch(flag) and flag.startswith("--") and is_credential(flag, value):
        return [(len(flag) + 1, len(text))]
    spans = [match.span(1) for match in _URL_PASSWORD.finditer(text)]
    end = 0
    for match in _ASSIGNMENT.finditer(text):
        if match.start() < end or not _CREDENTIAL.search(match[1]):
            continue
        assigned = _ASSIGNED.match(text, match.end())
        if assigned and (group := assigned.lastindex):
            end = assigned.end()
            if is_credential(match[1], assigned[group]):
                spans.append(assigned.span(group))
    return spans


def flags_of(arguments: list[str]) -> list[str]:
    """For each argument, the flag that it is the value of, if any."""
    return [
        before if _FLAG.fullmatch(before) and not argument.startswith("--") else ""
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]


def credentials_in(value: object, name: str = "") -> Iterator[str]:
    """Every credential in a tree of settings, arguments and Kubernetes env entries."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from credentials_in(each, str(value.get("name") if key == "value" else key))
    elif isinstance(value, list):
        flags = flags_of([each if isinstance(each, str) else "" for each in value])
        for flag, each in zip(flags, value, strict=True):
            yield from credentials_in(each, flag)
    elif isinstance(value, str | int) and not names_a_secret(name):
        text = str(value)
        yield from (text[start:end] for start, end in credential_spans(name, text))


def credentials_in_source(text: str) -> Iterator[str]:
    """Credentials as they are spelt in a file, quotes and escapes included, even a broken one."""
    yield from credentials_in(text)
    for line in _LINE.finditer(text):
        if is_credential(line[1], line[2]) and not names_a_secret(line[1]):
            yield line[2].strip(" \\,").strip("\"'")


def names_a_secret(name: str) -> bool:
    """Whether this setting only points at a Kubernetes Secret."""
    return bool(re.search(r"\.(secrets|secretKeyRef|tokenSecret)\.|[pP]ullSecrets$", name))
