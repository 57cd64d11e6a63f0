"""A function that returns an agent hands the conversation to it."""

from swarm import Agent, Swarm

french = Agent(name="French", instructions="Answer only in French.")


def transfer_to_french():
    """The user writes in French."""
    return french


english = Agent(name="English", instructions="Transfer French speakers.", functions=[transfer_to_french])

if __name__ == "__main__":
    response = Swarm().run(english, [{"role": "user", "content": "Bonjour, comment allez-vous ?"}])
    print(f"{response.agent.name}: {response.text}")
