"""A conversation is right if exactly the expected effects happened and the user was told every fact."""

import re
from collections import Counter


def faults(case, effects, said, error=None):
    """Why the conversation is wrong. None at all means that it is right."""
    expected, made = Counter(case.effects), Counter(effects)
    found = [f"error: {error}"] if error else []
    found += [f"missing effect: {effect}" for effect in expected - made]
    for effect in made - expected:
        found.append(f"{'repeated' if effect in expected else 'extra'} effect: {effect}")
    return found + [f"missing fact: {fact}" for fact in case.facts if not tells("\n".join(said), fact)]


def tells(text, fact):
    """Case, thousands separators and `.00` do not matter, but part of a longer word or number is not the fact."""
    text = re.sub(r"(?<=\d),(?=\d{3})|\.00(?!\d)", "", text)
    return bool(re.search(rf"(?<![a-z\d])(?<!\d\.){re.escape(fact)}(?![a-z\d]|\.\d)", text, re.IGNORECASE))
