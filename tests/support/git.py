"""Repositories for tests, whatever the machine's own git settings are."""

import subprocess


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.rstrip()


def commit_all(folder="."):
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Save"]):
        git("-C", folder, *command)
