import json

import pytest

from torchbo.cli import main


@pytest.fixture
def torchbo(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder. Gives its output, parsed under --json; or its error, if it `fails`."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        capsys.readouterr()
        status = main(line.split())
        output, error = capsys.readouterr()
        assert status == fails, error
        return error if fails else json.loads(output, parse_constant=pytest.fail) if "--json" in line else output

    return run
