"""Each module's `build(world)` gives a triage agent, then three specialists whose tools act on fresh data.

A tool's result holds one fact that cannot be guessed. A call that names an unknown record has no effect.
"""

from . import bank, shop, travel

SWARMS = {"shop": shop.build, "bank": bank.build, "travel": travel.build}
