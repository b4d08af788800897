"""Splits a pasted command into words as a shell would, and refuses what only a shell could do.

`shlex` keeps line continuations, and can't tell `'$HOME'` from `$HOME`.
"""

import re

from airflow_provider_kueue.errors import SpecError

_PIECE = re.compile(
    r"""
      (?P<continuation> \\[ \t]*\n | \\\Z )
    | (?P<newline> \n )
    | (?P<space> [^\S\n]+ )
    | '(?P<single> [^']*+ )'
    | "(?P<double> (?:\\.|[^"\\])*+ )"
    | \\(?P<escaped> . )
    | (?P<operator> [|&;<>()] )
    | (?P<unclosed> ["'] )
    | (?P<bare> [^\s\\'"|&;<>()]+ )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT = re.compile(r"#.*")
_EXPANSION = re.compile(r"`|\$[\w{(@*]")
_NO_SHELL = "no shell is run"


def split_command(text: str) -> list[str]:
    words: list[str] = []
    problems: dict[str, int] = {}
    in_word = ended = False
    position = 0
    while piece := _PIECE.match(text, position):
        kind = piece.lastgroup or ""
        content, start, position = piece[kind], piece.start(), piece.end()
        if not in_word and (comment := _COMMENT.match(text, start)):
            position = comment.end()
        elif kind in ("newline", "space"):
            in_word, ended = False, ended or (kind == "newline" and bool(words))
        elif kind != "continuation" and (words or content != "$"):  # A leading $ is the prompt.
            # The first word may be $SPARK_HOME/bin/spark-submit, which is never run.
            is_program = not words or (in_word and len(words) == 1)
            following = text[position : position + 1]
            if problem := _problem(kind, content, following, ended=ended, is_program=is_program):
                problems.setdefault(problem, start)
            if not in_word:
                words.append("")
            words[-1] += _unescape(content) if kind == "double" else content
            in_word = True
    if problems:
        lines = {problem: text.count("\n", 0, start) + 1 for problem, start in problems.items()}
        raise SpecError(*(f"line {line}: {problem}" for problem, line in lines.items()))
    return words


def _problem(kind: str, content: str, following: str, *, ended: bool, is_program: bool) -> str:
    if ended:
        return "expected one command; end the line above with \\, or remove what follows it"
    if kind == "unclosed":
        return "a quote is never closed"
    if kind == "operator":
        return f"{_NO_SHELL}; remove the {content} or put it in quotes"
    if kind == "bare" and re.search("(^|=)[\u2018\u201c]", content):
        return "a shell doesn't take curly quotes; retype them as straight ones"
    unescaped = re.sub(r"(?s)\\.", "", content) if kind == "double" else content + following
    if kind in ("bare", "double") and not is_program and _EXPANSION.search(unescaped):
        return f"{_NO_SHELL}; write the value in place of the $ or `, or single-quote it to keep it"
    return ""


def _unescape(text: str) -> str:
    return re.sub(r'\\(?:\n|([$`"\\]))', lambda match: match[1] or "", text)
