"""Installs somwatch as a user would, and uses it outside the checkout."""

from pathlib import Path

from tools import (
    AS_A_USER,
    CHECKOUT,
    free_port,
    listens,
    run,
    scratch_folder,
    serving,
    without_the_checkout,
)

_CONSTRAINTS_FILE = CHECKOUT / "constraints.txt"
_PIP_OPTIONS = [f"--constraint={_CONSTRAINTS_FILE}", f"--build-constraint={_CONSTRAINTS_FILE}"]


def check_wheel() -> None:
    """Install a wheel of the working tree, with no extra."""
    wheel_directory = scratch_folder()
    build_options = [*_PIP_OPTIONS, "--no-deps", f"--wheel-dir={wheel_directory}"]
    run("python", "-m", "pip", "wheel", *build_options, CHECKOUT)
    (wheel,) = wheel_directory.glob("*.whl")
    _check_installation(str(wheel))


def check_git_url() -> None:
    """Install the HEAD commit from its git URL, with every extra."""
    commit = run("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip()
    _check_installation(f"somwatch[all] @ git+{CHECKOUT.as_uri()}@{commit}")


def _check_installation(requirement: str) -> None:
    """Train, score, report, serve and raise an alarm in a new virtual environment."""
    python = _create_virtual_environment()
    work_directory, port = scratch_folder(), free_port()
    options = {"cwd": work_directory, "env": without_the_checkout()}
    run(python, "-m", "pip", "install", "--no-compile", *_PIP_OPTIONS, requirement, **options)
    run(python, AS_A_USER, "prepare", work_directory, **options)
    serve = [python.with_name("somwatch"), "serve", "models", f"--listen=127.0.0.1:{port}"]
    with serving(serve, lambda: listens(port), **options):
        run(python, AS_A_USER, "watch", work_directory, f"http://127.0.0.1:{port}", **options)


def _create_virtual_environment() -> Path:
    """Return the path of its interpreter."""
    directory = scratch_folder()
    run("python", "-m", "venv", directory)
    return directory / "bin/python"
