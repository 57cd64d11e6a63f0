"""Price the requests that this library and two peers send for the same scripted conversations."""

import subprocess
import sys

from ..peers.__main__ import PYTHON, ROOT, VARIABLES, install

if __name__ == "__main__":
    install()
    # Left to itself, LiteLLM downloads these two lists.
    offline = dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True")
    variables = VARIABLES | offline | {"ANTHROPIC_API_KEY": "benchmark"}
    command = [PYTHON, "-m", f"{__package__}.worker", *sys.argv[1:]]
    sys.exit(subprocess.run(command, cwd=ROOT, env=variables).returncode)
