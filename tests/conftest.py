import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("repeatable")


@pytest.fixture
def run_python(tmp_path):
    """Run code in a fresh interpreter, with extra environment variables, and return what it prints."""

    def run(code, **environment):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(
            command, env=os.environ | environment, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
