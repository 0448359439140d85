"""Builds the Dockerfile with Podman, and runs the image. No image is pulled: a minimal Debian
with conda-forge's Python substitutes for the base image.
"""

import shutil
import uuid
from functools import cache
from pathlib import Path

from tools import (
    AS_A_USER,
    CHECKOUT,
    from_conda_forge,
    require,
    run,
    scratch_folder,
    serving,
    succeeds,
    until_exit,
)

_BASE = "localhost/base"
_PYTHON_VERSION = (CHECKOUT / ".python-version").read_text().strip()
_LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
_CONFINED = ["--read-only", "--cap-drop=all", "--security-opt=no-new-privileges", "--network=none"]
_HOME = "/var/lib/somwatch"
# So that pip, in the build, finds and trusts the same index as it does outside.
_PIP_NEEDS = [path for path in map(Path, ["/etc/ssl/certs", "/etc/pip.conf"]) if path.exists()]


@cache
def _podman() -> list[str]:
    """The command, with a store of its own that holds the base image."""
    folder = scratch_folder()
    podman = ["podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    podman += [f"--{place}={folder / place}" for place in ("root", "runroot", "tmpdir")]
    until_exit.callback(succeeds, "umount", folder / "root/overlay")
    run("debootstrap", "--variant=minbase", "bookworm", folder / "debian")
    python_prefix = from_conda_forge(f"python={_PYTHON_VERSION}")
    # A conda prefix is not relocatable, so it has the same path in the image.
    shutil.copytree(
        python_prefix, folder / "debian" / python_prefix.relative_to("/"), symlinks=True
    )
    (folder / "debian/usr/local/bin/python").symlink_to(python_prefix / "bin/python")
    run("tar", "-cf", folder / "debian.tar", "-C", folder / "debian", "--exclude=*.deb", ".")
    run(*podman, "import", folder / "debian.tar", _BASE)
    return podman


def check_image(deploy: Path) -> None:
    base_line = f"FROM python:{_PYTHON_VERSION}-slim"
    dockerfile_lines = (deploy / "docker/Dockerfile").read_text().splitlines()
    require(base_line in dockerfile_lines, f"The Dockerfile lacks the line {base_line!r}")
    podman, name = _podman(), f"somwatch-{uuid.uuid4().hex}"
    _build(podman, deploy, name)
    options = [*_LIMITS, *_CONFINED, f"--volume={name}:{_HOME}", "--env=SOMWATCH_TOKEN=the-token"]
    once = [*podman, "run", "--rm", "--interactive", *options]
    script = AS_A_USER.read_text()

    user = run(*once, "--entrypoint=id", name, "-u").strip()
    require(user != "0", "The image runs as root")
    run(*once, "--entrypoint=python", name, "-", "prepare", _HOME, input=script)
    try:
        with serving(
            [*podman, "run", f"--name={name}", *options, name],
            lambda: succeeds(*podman, "healthcheck", "run", name),
        ) as daemon:
            inside = [*podman, "exec", "--interactive", name]
            run(*inside, "python", "-", "watch", _HOME, "http://127.0.0.1:19766", input=script)
        require(daemon.returncode == 0, "The daemon does not stop cleanly on SIGTERM")
    finally:
        succeeds(*podman, "rm", "--force", name)


def _build(podman: list[str], deploy: Path, name: str) -> None:
    context = scratch_folder()
    for entry in run("git", "ls-tree", "--name-only", "HEAD", cwd=CHECKOUT).splitlines():
        source = deploy if entry == "deploy" else CHECKOUT / entry
        if source.is_dir():
            shutil.copytree(source, context / entry, ignore=shutil.ignore_patterns("node_modules"))
        else:
            shutil.copy2(source, context)
    options = [f"--from={_BASE}", "--pull-never", "--format=docker", "--network=host", *_LIMITS]
    options += [f"--volume={path}:{path}:ro" for path in _PIP_NEEDS]
    run(*podman, "build", *options, "-f", "deploy/docker/Dockerfile", "-t", name, ".", cwd=context)
