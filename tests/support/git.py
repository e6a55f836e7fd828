"""Real repositories, apart from whatever the machine's git is set up to do."""

import os
import subprocess

ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(*arguments, cwd="."):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    done = subprocess.run(
        ["git", *identity, *arguments],
        cwd=cwd,
        capture_output=True,
        text=True,
        env=os.environ | ISOLATED,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def commit_all(cwd="."):
    if not os.path.exists(os.path.join(cwd, ".git")):
        git("init", "-q", "-b", "main", "--template=", cwd=cwd)
    git("add", "-A", cwd=cwd)
    git("commit", "-q", "--allow-empty", "-m", "Models", cwd=cwd)
