"""The `convlens` command, run inside the test's own process."""

import json

from typer.testing import CliRunner

from convlens.cli.app import app


def run(*words):
    return CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


def as_json(*words):
    result = run(*words, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)
