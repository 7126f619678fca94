"""The prompt of `sparsedb sql` needs a terminal, which Rust's tests do not have."""

import os
from pathlib import Path

import pexpect

UP = "\x1b[A"
DONE = "OK: .*sparsedb> "


def test_the_prompt_outlives_an_error_and_remembers_a_statement(
    sparsedb_url: str, tmp_path: Path
) -> None:
    env = os.environ | {"HOME": str(tmp_path), "TERM": "xterm", "AWS_ENDPOINT_URL": sparsedb_url}
    sessions = [
        [("SHOW nonsense;", r"error: .*sparsedb> "), ("RESET", r"\.\.\. "), ("COSTS;", DONE)],
        [(UP, DONE)],
    ]
    for session in sessions:
        prompt = pexpect.spawn("sparsedb sql", env=env, encoding="utf-8", timeout=60)
        prompt.expect("sparsedb> ")
        for typed, answer in session:
            prompt.send(typed + "\r")
            prompt.expect(answer)
        prompt.sendeof()
        prompt.expect(pexpect.EOF)
        assert prompt.wait() == 0
