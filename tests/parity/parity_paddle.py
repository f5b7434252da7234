"""Paddle's side of a comparison, kept out of this process."""

import os
import pickle
import select
import subprocess
import sys
from pathlib import Path

CALL_SECONDS = 10
REPLY_SECONDS = 120  # enough to import Paddle on a busy machine


class Paddle:
    """A running `parity_paddle_server`. What it prints goes to the file `log`."""

    def __init__(self, log):
        self._log = log
        with log.open("wb") as errors:
            self._server = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("parity_paddle_server.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                # Thread pools do not survive a fork.
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            )
        self.version = self._reply()

    def outcome(self, case, seconds=CALL_SECONDS):
        call = case.call
        request = case.op.name, call.args, call.kwargs, case.seed, case.has_gradients, seconds
        pickle.dump(request, self._server.stdin)
        self._server.stdin.flush()
        return self._reply()

    def close(self):
        self._server.kill()
        self._server.communicate()

    def _reply(self):
        replies = self._server.stdout
        if select.select([replies], [], [], REPLY_SECONDS)[0] and replies.peek(1):
            return pickle.load(replies)
        self.close()
        printed = self._log.read_text(errors="replace")[-2000:]
        raise RuntimeError(f"Paddle did not answer; is the paddle extra installed?\n{printed}")


def answers_of(program, folder):
    """What `program` pickles into the file that it is given."""
    file = folder / "answers"
    subprocess.run([sys.executable, program, file], check=True, timeout=REPLY_SECONDS)
    return pickle.loads(file.read_bytes())
