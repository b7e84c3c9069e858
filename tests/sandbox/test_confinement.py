"""Each guard, tried on files, listeners and processes that the test makes itself."""

import ctypes
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from pathlib import Path

import pytest

import cnngrader
from cnngrader.confined.process.confinement import prctl
from cnngrader.sandbox import access
from cnngrader.sandbox.job import SandboxError
from tests.helpers.entry_points import ROOT
from tests.helpers.guests import python_home_for_anyone
from tests.helpers.platforms import offline_python
from tests.helpers.sandboxes import job_in, needs_confinement, open_sandbox, run, texts

pytestmark = needs_confinement

MODULES = ["ctypes", "fcntl", "os", "resource", "shutil", "socket", "subprocess"]
IMPORTS = f"import {', '.join(MODULES)}"
NOBODY = 65534
# By number, since some builds of Python lack these two calls.
PIDFD_SIGNAL = """
call = ctypes.CDLL(None, use_errno=True).syscall
if call(424, call(434, {pid}, 0), 9, None, 0):
    raise OSError(ctypes.get_errno(), "refused")
"""


# Ubuntu 22.04 has the first version of Landlock, and RHEL 9 the first or second.
@pytest.fixture(scope="module", params=[1, 2, 99], ids=["landlock-1", "landlock-2", "newest"])
def sandbox(request):
    with pytest.MonkeyPatch.context() as patch:
        version = min(request.param, access.landlock_version())
        patch.setattr(access, "landlock_version", lambda: version)
        patch.setenv("COURSE_TOKEN", "swordfish")
        patch.setenv("KERAS_BACKEND", "jax")
        sandbox = open_sandbox(MODULES)
    with sandbox:
        yield sandbox


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("labels")
    return tmp_path / "secret"


def allowed(sandbox, *attempts, **options):
    """Those of the attempts that were not refused."""
    shown = texts(run(sandbox, IMPORTS, *attempts, **options))[1:]
    last_lines = [text.rpartition("\n")[2] for text in shown]
    return [
        (attempt, line)
        for attempt, line in zip(attempts, last_lines, strict=True)
        if not line.startswith(("PermissionError", "OSError: [Errno 18]"))
    ]


def test_files_outside_cannot_be_read(sandbox, secret):
    with sandbox.scratch() as classmate:
        (classmate / "work").touch()
        assert not allowed(
            sandbox,
            f"open('{secret}')",
            f"os.listdir('{secret.parent}')",
            f"os.symlink('{secret}', 'soft'); open('soft')",
            f"os.link('{secret}', 'hard')",
            f"open('/proc/self/root{secret}')",
            f"open('{classmate}/work')",
            f"open('{cnngrader.__file__}')",
            f"open('{__file__}')",
            f"open('/proc/{os.getpid()}/environ')",
        )
    shown = texts(run(sandbox, f"print(open('{secret}').read())", readable=[secret]))
    assert shown == ["labels"]  # so it is confinement that refused, not the file's own mode


def test_files_outside_cannot_be_changed_even_when_readable(sandbox, secret):
    def facts():
        status = secret.stat()
        return status.st_mode, status.st_mtime_ns, status.st_ctime_ns, secret.read_text()

    before, shared = facts(), Path("/dev/shm", uuid.uuid4().hex)
    assert not allowed(
        sandbox,
        f"open('{secret}', 'a')",
        f"open('{secret}.new', 'w')",
        f"os.truncate('{secret}', 0)",
        f"os.open('{secret}', os.O_RDONLY | os.O_TRUNC)",
        f"os.open('{secret}', os.O_ACCMODE | os.O_TRUNC)",
        f"import posix; posix.truncate('{secret}', 0)",
        f"os.remove('{secret}')",
        f"os.rename('{secret}', 'mine')",
        f"os.link('{secret}', 'hard')",
        f"os.symlink('{secret}', 'soft'); open('soft', 'w')",
        f"fcntl.ioctl(open('{secret}'), 0x40086602, bytes(8))",  # FS_IOC_SETFLAGS
        f"open('{shared}', 'w')",
        readable=[secret.parent],
    )
    quiet = f"""for target in '{secret}', os.open('{secret}', os.O_RDONLY):
    os.chmod(target, 0o777); os.utime(target, (0, 0)); os.setxattr(target, 'user.x', b'1')
    os.chown(target, os.getuid(), os.getgid())
how = (ctypes.c_uint64 * 3)(os.O_RDONLY | os.O_TRUNC)
assert ctypes.CDLL(None).syscall(437, -100, b'{secret}', how, ctypes.c_size_t(24)) < 0  # openat2"""
    assert texts(run(sandbox, IMPORTS, quiet, readable=[secret])) == ["", ""]
    assert facts() == before and list(secret.parent.iterdir()) == [secret]


def test_links_left_in_scratch_open_nothing_to_a_later_child(sandbox, secret):
    with sandbox.scratch() as earlier:
        (earlier / "models").symlink_to(secret.parent)
        assert not allowed(sandbox, f"open('{secret}')", readable=[earlier / "models"])
    with job_in(sandbox) as job:
        (job.scratch / "home").symlink_to(secret.parent)
        with pytest.raises(SandboxError, match="PermissionError"):
            sandbox.call(job)
    assert list(secret.parent.iterdir()) == [secret]


def test_touching_makes_a_file(sandbox):
    source = "import pathlib; pathlib.Path('done').touch(); print(os.listdir())"
    assert "'done'" in texts(run(sandbox, IMPORTS, source))[1]


def test_copying_moving_and_unpacking_work_in_scratch(sandbox, secret):
    source = f"""shutil.copytree('{secret.parent}', 'a'); os.mkdir('b')
shutil.copy('a/secret', 'b/one'); shutil.copy2('a/secret', 'b/two'); os.rename('a', 'b/a')
shutil.move('b/one', 'b/a/one'); os.replace('b/a/one', 'one')
os.truncate('one', 2); assert open('one').read() == 'la'; os.rename('one', 'b/a/one')
for kind in 'zip', 'gztar': shutil.unpack_archive(shutil.make_archive('x', kind, 'b'), kind)
shutil.rmtree('b')
print(sorted(os.listdir('zip/a')), open('gztar/two').read())"""
    shown = texts(run(sandbox, IMPORTS, source, readable=[secret.parent]))
    assert shown[1] == "['one', 'secret'] labels"


def test_no_listener_can_be_reached(sandbox, tmp_path_factory):
    folder, abstract = tmp_path_factory.mktemp("s"), f"\0{uuid.uuid4().hex}"
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(str(folder / "s"), family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        udp.bind(("127.0.0.1", 0))
        datagrams.bind(str(folder / "d"))
        assert not allowed(
            sandbox,
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(proto=262).connect({tcp.getsockname()})",  # Multipath TCP
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect('{folder}/s')",
            f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '{folder}/d')",
            f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{folder}/d')",
            readable=[folder],
        )


def test_other_processes_are_out_of_reach(sandbox):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        priority = os.getpriority(os.PRIO_PROCESS, other.pid)
        assert not allowed(
            sandbox,
            f"os.kill({other.pid}, 9)",
            PIDFD_SIGNAL.format(pid=other.pid),
            f"resource.prlimit({other.pid}, resource.RLIMIT_NOFILE, (0, 0))",
            f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {other.pid})",
            f"open('/proc/{other.pid}/mem', 'rb')",
        )
        shown = texts(
            run(
                sandbox,
                f"import ctypes, os; ctypes.CDLL(None).ptrace(0x4206, {other.pid}, 0, 0)",  # seize
                f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)",
                f"""os.write(3, b'["signal", {other.pid}, 9]\\n');""",
            )
        )
        assert shown == ["-1", "", ""] and other.poll() is None
        assert os.getpriority(os.PRIO_PROCESS, other.pid) == priority


def test_a_child_inherits_no_variables_descriptors_or_capabilities(sandbox):
    entry = """import os
def start(scratch):
    targets = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
    (scratch / "open").write_text("\\n".join(targets))"""
    with job_in(sandbox, entry) as job:
        sandbox.call(job)
        targets = (job.scratch / "open").read_text()
    assert targets.count("pipe:") == 1 and "socket:" not in targets and ".log" not in targets
    variables, status = texts(
        run(
            sandbox,
            "import os; print(dict(os.environ), open('/proc/self/environ').read())",
            "print(open('/proc/self/status').read())",
        )
    )
    assert "swordfish" not in variables and "'KERAS_BACKEND': 'jax'" in variables
    assert "CapPrm:\t0000000000000000" in status and "NoNewPrivs:\t1" in status


def test_hidden_paths_are_cut_out_of_the_installation(tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    packages = checkout / ".venv/packages"
    names = ["solutions/a", *(f".venv/packages/{n}/a" for n in ("library", "rubrics", "home"))]
    for name in [*names, ".venv/packages/home/served"]:
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).touch()
    (packages / "shortcut").symlink_to(checkout / "solutions")
    monkeypatch.setattr(access.site, "getsitepackages", lambda: [packages, *installed])
    installed = [sysconfig.get_path("purelib")]
    monkeypatch.setattr(access, "home", lambda: packages / "home")
    fine = [f"open('{packages}/library/a');", f"open('{packages}/home/served');"]
    shut = [f"open('{packages}/{name}/a')" for name in ("rubrics", "home", "shortcut")]
    with open_sandbox(MODULES, hidden=[checkout, packages / "rubrics"]) as sandbox:
        assert allowed(
            sandbox,
            *fine,
            f"'library' in os.listdir('{packages}')",
            *shut,
            f"open('{checkout}/solutions/a')",
            readable=[packages / "home/served"],
        ) == [(fine[0], ""), (fine[1], ""), (f"'library' in os.listdir('{packages}')", "True")]


def become_nobody():
    """Keep only the right to read, for imports. A confined child drops that too."""
    libc, read_search = ctypes.CDLL(None), 2
    prctl(8, 1)  # PR_SET_KEEPCAPS
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    sets = (ctypes.c_uint32 * 6)(*[1 << read_search] * 3)
    assert not libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), sets)
    assert not libc.prctl(47, *map(ctypes.c_ulong, (2, read_search, 0, 0)))  # raise it as ambient


@pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="already an ordinary user")
def test_the_same_holds_for_an_ordinary_user():
    folder = tempfile.mkdtemp(dir="/tmp")
    try:
        Path(folder).chmod(0o755)
        Path(folder, "own").mkdir()
        os.chown(f"{folder}/own", NOBODY, NOBODY)
        # Root's own installation may lie in a private folder, where a child could import nothing.
        python, library = offline_python(Path(folder, "venv")), python_home_for_anyone(Path(folder))
        done = subprocess.run(
            [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
            env=os.environ
            | dict.fromkeys(["HOME", "TMPDIR", "CNNGRADER_HOME"], f"{folder}/own")
            | {"PYTHONHOME": library, "PYTHONPATH": str(ROOT)}
            | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "USER": "nobody", "LOGNAME": "nobody"},
            cwd=folder,
            preexec_fn=become_nobody,
            capture_output=True,
            text=True,
        )
    finally:
        shutil.rmtree(folder)
    assert re.search(r"^\d+ passed, 1 skipped in", done.stdout, re.M), done.stdout + done.stderr
