"""Splitting a pasted command into words as a shell would, with no shell: whatever would need one is refused.

Variables and arguments travel between marks that no text can hold, so that no later decoding can forge one.
"""

import codecs
import re

from toolcrib.core.errors import UsageError
from toolcrib.kinds.http import literal

MAX_CHARACTERS = 1_000_000
VARIABLE, ARGUMENT, END = "\ud800", "\ud801", "\ud802"
MARKED = re.compile(f"([{VARIABLE}{ARGUMENT}][^{END}]*{END})")

_ARGUMENT = r"\{\{\s*(?P<argument>[A-Za-z_]\w*)\s*\}\}"
_VARIABLE = r"\$(?:(?P<name>[A-Za-z_]\w*)|\{(?P<braced>[A-Za-z_]\w*(?::-[^}$`\"']*)?)\})"
_RUNS = r"(?P<runs>\$\(|`)|(?P<special>\$[{@*#?!$\d])"
_TOKEN = re.compile(
    r"(?P<joined>\\[ \t]*\n|\\\s*\Z)|(?P<space>[^\S\n]+)|(?P<line>\n|;)|'(?P<single>[^']*)'"
    r"|\$'(?P<ansi>(?:[^'\\]|\\.)*)'|\$?\"(?P<double>(?:[^\"\\]|\\.)*)\"|\\(?P<escaped>.)"
    rf"|{_ARGUMENT}|{_VARIABLE}|{_RUNS}|(?P<operator>[|&<>()])|(?P<open>['\"])|(?P<plain>[\w./:=-]+|.)",
    re.S | re.ASCII,
)
_IN_QUOTES = re.compile(rf"\\(?P<escaped>[$`\"\\\n])|{_VARIABLE}|{_RUNS}", re.ASCII)
_ANSI = re.compile(
    r"(?:\\x[0-9a-fA-F]{2}|\\[0-3][0-7]{2})+|(?:\\u[0-9a-fA-F]{4})+|\\U[0-9a-fA-F]{8}|\\[0-7]{1,2}|\\.", re.S
)
_ANSI_LETTERS = dict(zip("abefnrtv\\'\"?", "\a\b\x1b\f\n\r\t\v\\'\"?", strict=True))
_OPERATORS = {
    "|": "it has a pipe, and nothing in a command is ever run. Paste the curl part alone",
    "<": "it takes its input from a redirect, which is never read. Put the body after --data-raw",
    ">": "it redirects its output. Paste it without the > part",
    "&": "it has an & outside quotes, which ends a command. Put the URL in quotes, and paste one command",
}


def refuse(reason: str) -> UsageError:
    """`reason` never quotes a value, since that may be a credential."""
    return UsageError(f"The command cannot be imported: {reason}.")


def template(text: str) -> str:
    """A word as the `http` kind reads it."""
    if f"${VARIABLE}" in text:
        raise refuse("it has a $ right before a variable, which a manifest cannot hold. Put the $ in the variable")

    def written(piece: str) -> str:
        return f"{{{{ {piece[1:-1]} }}}}" if piece[0] == ARGUMENT else f"${{{piece[1:-1]}}}"

    return "".join(written(piece) if index % 2 else literal(piece) for index, piece in enumerate(MARKED.split(text)))


def split_command(command: str) -> list[str]:
    """The words after `curl`."""
    if len(command) > MAX_CHARACTERS:
        raise refuse(f"it is longer than {MAX_CHARACTERS:,} characters")
    if re.search("[\0\ud800-\udfff]", command):
        raise refuse("it is not UTF-8 text")
    command = command.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    command = re.sub(r"\A```\w*\n(.*)\n```\Z", r"\1", command, flags=re.S).removeprefix("$ ")
    is_cmd = re.match(r'(?i)curl(\.exe)? [^\'\n]*(\^"|\^\n)', command)
    words = _cmd_words(command) if is_cmd else _bash_words(command)
    if not words or not re.fullmatch(r"(?i)(.*[/\\])?curl(\.exe)?", words[0]):
        raise refuse('it must start with "curl". In a browser, choose "Copy as cURL"')
    return [re.sub(_ARGUMENT, rf"{ARGUMENT}\1{END}", word, flags=re.ASCII) for word in words[1:]]


def _bash_words(command: str) -> list[str]:
    words: list[list[str]] = []
    position, fresh, ended = 0, True, False
    while token := _TOKEN.match(command, position):
        position, kind = token.end(), token.lastgroup
        if kind in ("space", "line"):
            fresh, ended = True, ended or (kind == "line" and bool(words))
        elif token[0] == "#" and fresh:
            position = command.find("\n", position) if "\n" in command[position:] else len(command)
        elif kind != "joined":
            if ended:
                raise refuse("it holds more than one command. End each line but the last with \\, or paste one")
            words += [[]] if fresh else []
            words[-1].append(_text_of(token))
            fresh = False
    return ["".join(word) for word in words]


def _text_of(token: re.Match[str]) -> str:
    match kind := token.lastgroup or "":
        case "double":
            return _IN_QUOTES.sub(_text_of, token[kind])
        case "ansi":
            return _ANSI.sub(_unescaped, token[kind])
        case "name" | "braced":
            return f"{VARIABLE}{token[kind]}{END}"
        case "runs":
            raise refuse("it has $(…) or backticks, and nothing in a command is ever run. Write $NAME or {{ name }}")
        case "special":
            raise refuse("it has a $ that only a running shell can fill. Write $NAME, or put the text in single quotes")
        case "operator":
            raise refuse(_OPERATORS.get(token[0], "it has a bracket outside quotes. Put that value in quotes"))
        case "open":
            raise refuse(f"a {token[0]} quote is not closed")
    return token[0] if kind == "argument" else "" if token[0] == "\\\n" else token[kind]


def _unescaped(escape: re.Match[str]) -> str:
    written = escape[0]
    if written[1] not in "xuU01234567" or (len(written) == 2 and not written[1].isdigit()):
        return _ANSI_LETTERS.get(written[1], written)
    try:
        text = codecs.decode(written, "unicode_escape")
        if written[1] in "uU":
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        raw = text.encode("latin-1")
    except UnicodeError:
        raise refuse("it holds binary data") from None
    try:
        return raw.decode()
    except UnicodeDecodeError:
        # Firefox writes é as \xe9.
        return text


def _cmd_words(command: str) -> list[str]:
    """What browsers on Windows write: ^ escapes for cmd.exe, around quotes for the C runtime."""
    if re.search(r"[|&<>]", re.sub(r'(?s)\^.|"(?:[^"\\]|\\.)*"', "", command)):
        raise refuse("it holds more than one command, a pipe or a redirect. Paste the curl part alone")
    line = re.sub(
        r'(?s)\^(?:\n(\n)?|(.))|"(?:[^"\\]|\\.)*"', lambda m: m[0] if m[0][0] == '"' else m[1] or m[2] or "", command
    )
    words = re.findall(r'(?s)(?:"(?:[^"\\]|\\.)*"|[^\s"])+|"', line)
    if '"' in words:
        raise refuse('a " quote is not closed')
    return [re.sub(r'\\([\\"])|"', lambda match: match[1] or "", word) for word in words]
