"""Does what the manual and `--help` say, on small stand-ins, and holds the manual to the product's own tables."""

import ast
import contextlib
import doctest
import functools
import inspect
import io
import itertools
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import typing
from pathlib import Path

import huggingface_hub.constants
import pytest

import manual
import manual_files
import tenon
from cli_support import Command, installed
from conftest import BUILD
from manual import PAGES, ROOT

NEEDS = {"download", "gpu", "cluster", "install", "time"}
NOT_COMMANDS = {"c", "cpp", "cmake", "text"}
NEED_INSTALLATION = {"c", "extending"}
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")
TENON = Command(BUILD / "tenon")


@functools.cache
def help_of(*words):
    environment = {**os.environ, "PYTHONPATH": f"{BUILD / 'python'}:{ROOT}"}
    return Command(words[0])(*words[1:], "--help", env=environment, cwd=ROOT).stdout


def commands():
    return re.findall(r"^  (\w+) ", help_of(TENON.path), re.MULTILINE)


def flags_in(help_text):
    """Those that start a line, and not those that a description mentions."""
    heads = re.findall(r"^  (-\S+(?:, -\S+)?)", help_text, re.MULTILINE)
    return set(FLAG.findall(" ".join(heads)))


def dev_commands():
    return set(re.findall(r"^  (\w+) ", help_of(ROOT / "dev"), re.MULTILINE))


def bench_table(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        return pkgutil.resolve_name(f"bench.parts:{name}")


def assert_prints(block, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert block.output is None or doctest.OutputChecker().check_output(block.output, printed, flags), printed


def run_shell(text):
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "errors": "replace"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", text], stdout=subprocess.PIPE, timeout=300, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def try_program(block):
    folder = Path("." if block.file else f"line{block.line}")
    name = block.file or "model.tn"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(block.text)
    TENON("fmt", "--check", name, cwd=folder)
    if block.error:
        assert TENON("check", name, status=1, cwd=folder).stderr == block.error
    else:
        assert "f32[" in TENON("run", name, cwd=folder).stdout


def check_words(words):
    """Holds one simple command to the parser of the program that it starts."""
    flags = {word.split("=")[0] for word in words if FLAG.match(word)}
    match words:
        case ["./dev", "run", _, *_]:
            check_words(["tenon", *words[2:]])
        case ["./dev", "bench", *rest]:
            assert flags <= flags_in(help_of(sys.executable, "-m", "bench"))
            names = set(itertools.takewhile(lambda word: word not in flags, rest))
            assert names <= set(bench_table("NAMES"))
        case ["./dev", "fuzz", *_]:
            assert flags <= flags_in(help_of(sys.executable, "-m", "tools.fuzz"))
        case ["./dev", command, *_]:
            assert command in dev_commands()
        case ["python", script, *_] if script.startswith("examples/"):
            assert flags <= flags_in(help_of(sys.executable, script))
        case ["pip", "install", *wanted]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert set(re.findall(r"(?<=[\[,])\w+", " ".join(wanted))) <= extras.keys()
        case ["tenon" | "build/release/tenon", *rest]:
            # The values are checked before the help is shown.
            assert flags <= flags_in(TENON(*rest, "--help").stdout) | {"--help"}
        case [_, *rest] if {"tenon", "./dev"} & {*rest}:  # After a launcher or a variable.
            check_words(rest)


def check_shell(text):
    Command("bash")("-n", input=text)
    for line in text.replace("\\\n", " ").splitlines():
        check_words(shlex.split(line, comments=True))


def signature_of(function):
    """With a parameter for each keyword that a TypedDict lists."""
    parameters = list(inspect.signature(function).parameters.values())
    if parameters and typing.get_origin(parameters[-1].annotation) is typing.Unpack:
        names = typing.get_args(parameters.pop().annotation)[0].__annotations__
        parameters += [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names]
    return inspect.Signature(parameters)


def check_python(text):
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Call) and re.fullmatch(r"tenon(\.\w+)+", name := ast.unparse(node.func)):
            signature_of(pkgutil.resolve_name(name)).bind(*node.args, **{each.arg: each for each in node.keywords})


def follow(block, names):
    """Does what a reader would. `names` are those of the page's earlier Python."""
    assert block.needs is None or block.needs in NEEDS
    if block.language == "tenon":
        try_program(block)
    elif block.file:
        Path(block.file).write_text(block.text)
    elif block.needs:
        {"sh": check_shell, "python": check_python}[block.language](block.text)
    elif block.language == "sh":
        assert_prints(block, run_shell(block.text))
    elif block.language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block.text, names)
        assert_prints(block, printed.getvalue())
    else:
        assert block.language in NOT_COMMANDS, "a block must say what it holds"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("manual")):
        manual_files.save_all()
        return Path.cwd()


@pytest.fixture
def home(plain_build, stand_ins, tmp_path, monkeypatch):
    """A reader's own folder, with `tenon` and `python` on the path, and no network."""
    folder = shutil.copytree(stand_ins, tmp_path / "home")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PATH", f"{plain_build}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # The idle threads of NumPy and PyTorch would spin.
    monkeypatch.delenv("TENON_PYTHON", raising=False)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if manual.blocks(page)])
def test_a_page_can_be_followed(page, home):
    names = {"__name__": "reader"}
    with installed(BUILD, home / ".local") if page in NEED_INSTALLATION else contextlib.nullcontext():
        for block in manual.blocks(page):
            try:
                follow(block, names)
            except Exception as error:
                error.add_note(f"in the block at {PAGES[page]}:{block.line}")
                raise


@pytest.mark.usefixtures("home")
def test_each_command_has_an_example_that_runs():
    for command in commands():
        examples = help_of(TENON.path, command).split("\nExample:\n")[1]
        assert all(f"tenon {command}" in line for line in examples.rstrip().splitlines())
        run_shell(examples)


@pytest.mark.parametrize(
    "line",
    [
        "mpirun -np 2 tenon run model.onnx --thread 2",
        "tenon run model.onnx --backend tpu",
        "tenon rnu model.onnx",
        "./dev run check model.tn --threads 2",
        "./dev bench nothing",
        "./dev build",
        "pip install '.[nothing]'",
    ],
)
def test_a_wrong_command_is_noticed_without_running_it(line):
    with pytest.raises(AssertionError):
        check_shell(line)


@pytest.mark.parametrize("page", PAGES)
def test_commands_inside_sentences_exist(page):
    for command, rest in re.findall(r"`tenon ([a-z]+)\b([^`]*)`", manual.prose(page)):
        if not re.match(r"\s+1\b", rest):  # The first line of a stored file.
            assert set(FLAG.findall(rest)) <= flags_in(help_of(TENON.path, command)), command + rest
    assert set(re.findall(r"`\./dev (\w+)", manual.prose(page))) <= dev_commands() | {"help"}


def test_the_manual_names_all_that_there_is():
    text = {page: path.read_text() for page, path in PAGES.items()}
    whole = "".join(text.values())
    flags = {flag for command in commands() for flag in flags_in(help_of(TENON.path, command))}
    assert flags - set(FLAG.findall(whole)) == set()
    assert [command for command in commands() if f"`tenon {command}" not in text["cli"]] == []
    public = [*tenon.__all__, *signature_of(tenon.compile).parameters]
    assert [name for name in public if not re.search(rf"`(tenon\.)?{name}\b", text["python"])] == []
    assert [name for name in dev_commands() if f"`./dev {name}" not in text["development"]] == []
    assert [name for name in bench_table("GROUPS") if not re.search(f"`{name}[`-]", text["development"])] == []
    folders = [path.relative_to(ROOT / "src") for path in [*ROOT.glob("src/*/"), *ROOT.glob("src/backend/*/")]]
    assert [folder for folder in folders if not re.search(f"`{folder}[`/]", text["architecture"])] == []
    assert [page for page in PAGES if page != "README" and f"(docs/{page}.md)" not in text["README"]] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", manual.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page, path in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", manual.prose(page)):
            target = path.parent / (file or path.name)
            if not target.exists() or (anchor and anchor not in anchors(target.stem)):
                broken.append(f"{page}: {file}#{anchor}")
    assert broken == []
