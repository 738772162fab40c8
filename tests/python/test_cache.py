"""The cache, with the real compiler on sources that take it no time."""

import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import opwright
import pytest
from opwright.build import compile, pruning, sources

BUILD = """
import sys
from pathlib import Path
from opwright.build import compile
print(compile.library("x", compile.Recipe([Path(sys.argv[1])]), gpu=None))
"""


class Project:
    """A source with a header, and a compiler that counts its compilations."""

    def __init__(self, folder):
        self.folder = folder
        self.header = folder / "value #1 $.h"
        self.header.write_text("#define VALUE 1\n")
        self.source = folder / "main.cpp"
        self.source.write_text(
            f'#include "{self.header.name}"\n'
            'extern "C" __attribute__((visibility("default"))) int value() { return VALUE; }\n'
        )
        self.compiler = folder / "compiler"
        self.real_compiler = os.environ.get("CXX", "c++")
        self.set_compiler()

    def set_compiler(self, after=":"):
        self.compiler.write_text(
            f'#!/bin/sh\ncd {shlex.quote(str(self.folder))}\n{self.real_compiler} "$@" || exit\n'
            f'case " $* " in *" -c "*) echo >> log; {after};; esac\n'
        )
        self.compiler.chmod(0o755)

    def build(self, *flags, link_flags=()):
        recipe = compile.Recipe([self.source], flags=list(flags), link_flags=list(link_flags))
        return compile.library("x", recipe, gpu=None)

    def start_build(self, **options):
        command = [sys.executable, "-c", BUILD, self.source]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)

    @property
    def compilations(self):
        log = self.folder / "log"
        return log.read_text().count("\n") if log.exists() else 0


def value(library):
    import ctypes

    return ctypes.CDLL(str(library)).value()


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my öps"
    folder.mkdir()
    project = Project(folder)
    monkeypatch.setenv("CXX", shlex.quote(str(project.compiler)))
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path / "a cache"))
    return project


def test_compiles_once_and_says_so(project, capsys):
    first = project.build()
    assert capsys.readouterr().err == f"opwright: compiling {project.source}\n"
    project.header.touch()
    assert project.build() == first
    assert capsys.readouterr().err == ""
    assert (project.compilations, value(first)) == (1, 1)


def test_is_keyed_on_the_source_and_remembers_earlier_versions(project):
    text = project.source.read_text()
    project.build()
    project.source.write_text(text.replace("return VALUE", "return -VALUE"))
    assert value(project.build()) == -1
    project.source.write_text(text)
    assert (value(project.build()), project.compilations) == (1, 2)


def test_is_keyed_on_headers_even_if_size_and_time_stay(project):
    project.build()
    before = project.header.stat()
    project.header.write_text("#define VALUE 2\n")
    os.utime(project.header, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert value(project.build()) == 2


def test_is_keyed_on_flags(project):
    project.header.write_text("")
    assert [value(project.build(f"-DVALUE={n}")) for n in (5, 6, 5)] == [5, 6, 5]
    assert project.compilations == 2


def test_is_keyed_on_the_compiler(project):
    project.build()
    project.set_compiler(after="true another release")
    project.build()
    assert project.compilations == 2


def test_is_keyed_on_linked_files(project):
    project.header.write_text("int other();\n#define VALUE other()\n")
    other = project.folder / "other.o"
    for number in (7, 8):
        command = [*shlex.split(project.real_compiler), "-fPIC", "-xc++", "-c", "-", "-o", other]
        subprocess.run(command, input=f"int other() {{ return {number}; }}".encode(), check=True)
        assert value(project.build(link_flags=[str(other)])) == number


def test_a_header_saved_during_the_build_is_not_missed(project):
    project.set_compiler(after=f"echo '#define VALUE 2' > {shlex.quote(project.header.name)}")
    assert [value(project.build()) for _ in range(2)] == [1, 2]


def test_processes_that_start_at_once_share_one_build(project):
    project.set_compiler(after="sleep 1")
    builds = [project.start_build() for _ in range(4)]
    (path,) = {build.communicate()[0].strip() for build in builds}
    assert (value(path), project.compilations) == (1, 1)


def test_recovers_from_a_killed_build(project, tmp_path):
    project.set_compiler(after="test -e go || sleep 600")
    with project.start_build(start_new_session=True) as build:
        while project.compilations == 0:
            assert build.poll() is None
            time.sleep(0.01)
        os.killpg(build.pid, signal.SIGKILL)
    assert any(tmp_path.rglob("draft-*"))
    (project.folder / "go").touch()
    assert value(project.build()) == 1
    assert not any(tmp_path.rglob("draft-*"))


@pytest.mark.parametrize("pattern", ["manifest.json", "*.o", "*.so"])
def test_recovers_from_damage(project, tmp_path, pattern):
    project.build()
    for path in tmp_path.rglob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    assert value(project.build()) == 1


def test_shows_what_the_compiler_says(project, capsys):
    project.header.write_text("#warning careful\n#define VALUE 1\n")
    project.build()
    assert "careful" in capsys.readouterr().err
    project.header.write_text("#define VALUE nonsense\n")
    with pytest.raises(opwright.CompileError, match=r"error: .*nonsense"):
        opwright.load(project.source)


def test_names_a_missing_compiler_and_an_unusable_cache(project, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(project.source))
    with pytest.raises(opwright.CompileError, match="Set OPWRIGHT_CACHE_DIR"):
        opwright.load(project.source)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(opwright.CompileError, match="no-such-compiler was not found"):
        opwright.load(project.source)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"#include <opwright/opwright.hpp>", False),
        (b"#include <opwright/torch.hpp>", True),
        (b'\xef\xbb\xbf  #  include "ATen/ATen.h"\r\n', True),
        (b"// \xe9\r#include<opwright/torch.hpp>\r", True),
        (b"// #include <opwright/torch.hpp>\n/*\n#include <torch/torch.h>\n*/", False),
        (b'auto glob = "/*";\n#include <opwright/torch.hpp>\n/**/', True),
        (b'#include "main.cpp"', False),
        (b"#include <common.h>", True),
    ],
)
def test_tells_whether_sources_need_pytorch(tmp_path, text, expected):
    source = Path(tmp_path, "main.cpp")
    source.write_bytes(text)
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/common.h").write_text("#include <opwright/torch.hpp>")
    assert sources.include_torch([source], ["-I", str(tmp_path / "inc")]) is expected


def archive(project, path, number):
    member = project.folder / "member.o"
    command = [*shlex.split(project.real_compiler), "-fPIC", "-xc++", "-c", "-", "-o", member]
    subprocess.run(command, input=f"int other() {{ return {number}; }}".encode(), check=True)
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["ar", "rcs", path, member], check=True)


def test_is_keyed_on_the_library_that_a_search_finds_now(project):
    project.header.write_text("int other();\n#define VALUE other()\n")
    near, far = project.folder / "near", project.folder / "far"
    for folder, number in ((far, 7), (far, 8), (near, 9)):
        archive(project, folder / "libk.a", number)
        assert value(project.build(link_flags=["-L", str(near), f"-L{far}", "-lk"])) == number


def test_is_keyed_on_the_header_that_a_search_finds_now(project):
    project.header.write_text("#include <sub/found.h>\n")
    near, far = project.folder / "near", project.folder / "far"
    for folder, number in ((far, 7), (near, 8)):
        (folder / "sub").mkdir(parents=True)
        (folder / "sub/found.h").write_text(f"#define VALUE {number}\n")
        assert value(project.build("-I", str(near), f"-I{far}")) == number


def test_is_keyed_on_a_file_of_options(project):
    project.header.write_text("")
    options = project.folder / "options"
    for number in (7, 8):
        options.write_text(f"-DVALUE={number}")
        assert value(project.build(f"@{options}")) == number


def test_an_output_of_the_right_size_with_other_bytes_is_made_again(project):
    library = project.build()
    library.write_bytes(bytes(library.stat().st_size))
    assert value(project.build()) == 1


def test_a_child_forked_during_a_build_does_not_wait_for_itself(project, python):
    project.set_compiler(after="until test -e go; do sleep 0.05; done")
    code = f"""
        import os, signal, sys, threading, time
        build = lambda: exec({BUILD!r}, {{}})
        signal.alarm(120)
        threading.Thread(target=build).start()
        folder = os.path.dirname(sys.argv[1])
        while not os.path.exists(folder + "/log"):
            time.sleep(0.01)
        if os.fork() == 0:
            signal.alarm(60)
            open(folder + "/go", "w").close()
            build()
        else:
            assert os.wait()[1] == 0
    """
    python(code, project.source)
    assert project.compilations == 1


def test_prunes_what_is_old_and_not_held(project, tmp_path, monkeypatch):
    project.header.write_text("")
    old, held, used = (project.build(f"-DVALUE={n}") for n in range(3))
    pruning.hold(held, project)
    foreign = tmp_path / "a cache/builds/mine/notes"
    foreign.mkdir(parents=True)
    for path in (tmp_path / "a cache").rglob("*"):
        if path.is_dir():
            os.utime(path, (0, 0))
    project.build("-DVALUE=2")
    project.build("-DVALUE=3")
    assert old.exists()
    monkeypatch.setenv("OPWRIGHT_CACHE_MB", "0")
    new = project.build("-DVALUE=4")
    assert [path.exists() for path in (old, held, used, new, foreign)] == [False] + [True] * 4
    assert value(project.build("-DVALUE=0")) == 0
    monkeypatch.setenv("OPWRIGHT_CACHE_MB", "2G")
    with pytest.raises(ValueError, match="OPWRIGHT_CACHE_MB must be a whole number"):
        project.build("-DVALUE=5")


def test_a_failed_build_starts_with_the_message_and_the_users_line(project):
    project.source.write_text(
        "#include <opwright/kernel.hpp>\n"
        'OPWRIGHT_KERNEL(f, (opwright::In<float, "n"> x, char* text)) {}\n'
        "OPWRIGHT_LIBRARY(wrong, m) { m.def(f); }\n"
    )
    with pytest.raises(opwright.CompileError) as error:
        project.build()
    message, line = str(error.value).splitlines()[:2]
    assert message.startswith("opwright: ")
    assert message.endswith("(the parameter is text)")
    assert line == f"  {project.source}:3: OPWRIGHT_LIBRARY(wrong, m) {{ m.def(f); }}"
