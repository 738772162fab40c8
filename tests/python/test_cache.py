"""The cache, with the real compiler on sources that take it no time."""

import errno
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
    assert sources.uses([source], ["-I", str(tmp_path / "inc")]).torch is expected


@pytest.mark.parametrize(
    ("text", "cuda", "module"),
    [
        ("#include <c10/cuda/CUDAGuard.h>\nPYBIND11_MODULE(name, m) {}", True, True),
        ('#include <torch/extension.h>\n// PYBIND11_MODULE\nf("PYBIND11_MODULE");', False, False),
    ],
)
def test_tells_what_an_extension_needs(tmp_path, text, cuda, module):
    (tmp_path / "main.cpp").write_text(text)
    assert sources.uses([tmp_path / "main.cpp"], []) == (True, cuda, module)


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


@pytest.mark.parametrize("option", ["-I", "-isystem"])
def test_is_keyed_on_where_a_link_leads(project, option):
    project.header.write_text("#include <found.h>\n")
    link = project.folder / "current"
    for number in (7, 8):
        (project.folder / f"{number}").mkdir()
        (project.folder / f"{number}/found.h").write_text(f"#define VALUE {number}\n")
        link.unlink(missing_ok=True)
        link.symlink_to(f"{number}")
        assert value(project.build(option, str(link))) == number


@pytest.mark.parametrize("name", ['"extra.h"', "<sub/extra.h>", "EXTRA"])
def test_is_keyed_on_a_file_that_is_only_asked_for(project, name):
    project.header.write_text(
        f'#define EXTRA "extra.h"\n#if __has_include({name})\n#define VALUE 2\n'
        "#else\n#define VALUE 1\n#endif\n"
    )
    (project.folder / "sub").mkdir()
    extra = project.folder / ("sub/extra.h" if "sub" in name else "extra.h")
    for change, number in ((extra.exists, 1), (extra.touch, 2), (extra.unlink, 1)):
        change()
        assert value(project.build(f"-I{project.folder}")) == number


def test_a_file_system_without_locks_serves(project, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("fcntl.flock", refuse)
    assert [value(project.build()) for _ in range(2)] == [1, 1]
    assert project.compilations == 1


def test_a_cache_that_runs_no_code_or_is_full_is_named(project, monkeypatch):
    project.set_compiler(after=f"echo 'error: {os.strerror(errno.ENOSPC)}' >&2; exit 1")
    with pytest.raises(opwright.CompileError, match="Set OPWRIGHT_CACHE_DIR"):
        project.build()
    monkeypatch.setattr("opwright._platform.can_run_code_in", lambda _: False)
    with pytest.raises(opwright.CompileError, match=r"noexec\nSet OPWRIGHT_CACHE_DIR"):
        project.build()


@pytest.mark.parametrize(
    ("name", "formula", "advice"),
    [
        ("lerp", "x[i] < INFINITY", 'm.def(lerp_op).name("lerp")'),
        ("shift", "i ? x[i - 1] : 0", "i > 0 ? x[i - 1] : T(0)"),
    ],
)
def test_a_common_mistake_gets_its_fix(name, formula, advice):
    text = f"""#include <opwright/kernel.hpp>
        OPWRIGHT_KERNEL({name}, (opwright::In<T, "n"> x, opwright::Out<T, "n"> out)) {{
          for (int i = 0; i < x.numel(); ++i) out[i] = {formula};
        }}
        OPWRIGHT_LIBRARY(wrong, m) {{ m.def({name}).dtypes<opwright::bfloat16>(); }}"""
    with pytest.raises(opwright.CompileError) as error:
        opwright.load_source(text, cuda=False)
    assert advice in str(error.value).partition("\n\n")[0]
