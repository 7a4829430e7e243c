"""Lists what Tenon promises to keep. Each function gives pairs of a name and the words that describe it."""

import enum
import importlib
import inspect
import re
import typing
from pathlib import Path

from manual import ROOT

MODULES = ["tenon", "tenon.backend", "tenon.distributed", "tenon.onnxruntime", "tenon.torch"]
HEADERS = ["capi/tenon.h", "plugin/plugin.h", "driver/library/c/interface.h", "driver/library/c/state_interface.h"]
# Whose choices are no promise.
NAME_PASSES = {"--disable-pass", "--dump-after"}
# Only Tenon makes these, so their constructors are no promise either.
MADE_BY_TENON = {"Answer", "BackendRep", "ModelMetadata", "NodeArg", "OrtValue", "Training"}


def numbered(parts):
    return [f"{position}:{part}" for position, part in enumerate(parts)]


def command_line(cli):
    def candidates(*words):
        return [line.split("\t")[0] for line in cli("__complete", *words).stdout.splitlines()]

    yield "tenon", candidates("-")
    for command in candidates(""):
        flags = candidates(command, "-")
        yield f"tenon {command}", candidates(command, "") + flags
        # An option with choices lists them after a colon.
        for flag in re.findall(r"^  (--\S+) [A-Z]+\s+[^\n]*: ", cli(command, "--help").stdout, re.MULTILINE):
            if flag not in NAME_PASSES and (choices := candidates(command, "model", flag, "")):
                yield f"tenon {command} {flag}", choices


def parameters(function):
    if type(function).__module__ == "nanobind":  # Its signature is only in its docstring.
        scope = {}
        exec(f"from __future__ import annotations\ndef {function.__doc__.splitlines()[0]}: ...", scope)
        function = scope[function.__name__]
    words, required = [], 0
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind)
        name = "" if each.kind is each.POSITIONAL_ONLY else each.name
        place = "" if each.kind is each.KEYWORD_ONLY else f"{position}:"
        if stars or not name.startswith("_"):
            words.append(stars or place + name)
        if typing.get_origin(each.annotation) is typing.Unpack:
            words += typing.get_args(each.annotation)[0].__annotations__
        required += each.default is each.empty and not stars
    return [*words, f"required={required}"]


def members(name, kind):
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("tenon"):
            found |= dict.fromkeys(vars(base).get("__annotations__", ())) | dict(vars(base))
    if issubclass(kind, enum.Enum):
        found = dict.fromkeys(kind.__members__)
    yield name, [member for member in found if not member.startswith("_")]
    if kind.__name__ in MADE_BY_TENON:
        del found["__init__"]
    for member, value in found.items():
        is_function = inspect.isfunction(value) or type(value).__name__ in {"nb_method", "nb_func"}
        if (is_function or isinstance(value, classmethod | staticmethod)) and re.match("__init__|[^_]", member):
            yield f"{name}.{member}", parameters(getattr(kind, member))


def python(_):
    for module in map(importlib.import_module, MODULES):
        yield module.__name__, module.__all__
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value):
                yield from members(f"{module.__name__}.{name}", value)
            elif callable(value):
                yield f"{module.__name__}.{name}", parameters(value)


def language(_):
    text = "".join(path.read_text() for path in [ROOT / "src/lang/builtin.cpp", *ROOT.glob("src/lang/builtins/*.cpp")])
    constants = dict(re.findall(r'(k\w+) =\s+"([\w?. ]+)";', text))
    for name, slots, constant in re.findall(r'[{(]"(\w+)",\s+(?:"([\w?. ]+)"|(k[A-Z]\w+)),\s+[^"\s]', text):
        if name != "indexing":
            words = (slots or constants[constant]).split()
            yield name, [*numbered(word.rstrip("?") for word in words), *(word for word in words if "?" in word)]
    for module in sorted(ROOT.glob("std/*.tn")):
        text = re.sub(r"\[[^]]*]|= \([^)]*\)", "", module.read_text())
        for name, listed in re.findall(r"^export fn (\w+)\(([^)]*)\)", text, re.MULTILINE):
            yield f"std/{module.stem}.{name}", numbered(re.findall(r"(?:^|,)\s*(\w+)", listed))


def declarations(header):
    """A function's result and parameters, a struct's fields, an enum's values, and the macros."""

    def parts(text, separator):
        return ["~".join(part.split()) for part in text.split(separator) if part.strip()]

    def fixed(pieces):  # One more would break a compiled caller.
        return [*numbered(pieces), f"count={len(pieces)}"]

    text = re.sub(r"/\*.*?\*/|__attribute__\(\(.*?\)\)\)|TENON_API |static inline ", "", header, flags=re.DOTALL)
    for name in re.findall(r"^#define (TENON_\w+)", text, re.MULTILINE):
        yield name, []
    for name, value in re.findall(r"^enum { (TENON_\w+) = (\d+) }", text, re.MULTILINE):
        yield name, [value]
    for kind, name, body in re.findall(r"^typedef (enum|struct) (\w+) {([^}]*)}", text, re.MULTILINE):
        yield name, numbered(parts(body, ",")) if kind == "enum" else fixed(parts(body, ";"))
    for result, name, listed in re.findall(
        r"^ ?(\w[\w *]*[ *])(?:\(\*)?(\w+)\)?\(([^)]*)\)(?: {|;)", text, re.MULTILINE
    ):
        types = [re.sub(r"~\w+$", "", part) for part in parts(listed, ",")]
        yield name, fixed([*parts(result, ";"), *types])


def c(cli):
    for header in HEADERS:
        yield from declarations((ROOT / "src" / header).read_text())
    Path("count.tn").write_text("graph g(x: f32[]) -> (y) {\n    state s: f32[] = 0\n    s := s + x\n    y = s\n}\n")
    cli("build", "count.tn", "-o", "libNAME.a")
    yield from declarations(Path("NAME.h").read_text())
