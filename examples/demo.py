"""One real conversation through the support swarm: a handoff, a tool and an answer. `make demo` runs it."""

import os
import sys

from openai import OpenAIError

from examples import support
from swarm import Swarm, SwarmError
from swarm.repl.repl import process_and_print_streaming_response

QUESTION = "My kettle arrived broken. Please refund order A-17."
LOCAL_NOTICE = """\
No provider is configured (SWARM_PROVIDER or OPENAI_API_KEY), so this runs on your CPU with a small, weak
model: HuggingFaceTB/SmolLM2-1.7B-Instruct. The first run downloads 3.4 GB from Hugging Face.
Its first load takes about a minute and 8 GB of memory, and later ones a few seconds."""


def choose_provider():
    provider = os.environ.get("SWARM_PROVIDER") or (os.environ.get("OPENAI_API_KEY") and "openai")
    if provider:
        print(f"Using the provider that you configured: {provider}.")
        return None
    os.environ.pop("SWARM_MODEL", None)  # A name meant for another provider must not start a download.
    print(LOCAL_NOTICE)
    return "local"


def main():
    with Swarm(provider=choose_provider()) as client:
        print(f"\nCustomer: {QUESTION}\n", flush=True)
        messages = [{"role": "user", "content": QUESTION}]
        stream = client.run(support.triage, messages, max_turns=6, stream=True)
        process_and_print_streaming_response(stream)
    print(f"\nIn the database, order A-17 is now {support.look_up_order('A-17')['status']}.")


if __name__ == "__main__":
    try:
        main()
    except (SwarmError, OpenAIError) as error:
        sys.exit(f"The demo failed: {error}")
