"""What stands for a caller's words and keys wherever the server must know them again."""

import hashlib
from typing import Any

from ..base.text import json_bytes


def digest(*parts: Any) -> str:
    return hashlib.sha256(json_bytes(parts)).hexdigest()
