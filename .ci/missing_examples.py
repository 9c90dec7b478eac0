"""Lists the public methods that have no example and are not plain getters, and fails if any do.

Its arguments are files of rustdoc's JSON.
"""

import json
import sys
from pathlib import Path
from typing import Any

# Methods that take nothing but `&self`, and yet do something or start something.
VERBS = {"cancel", "forget", "get", "limit", "shutdown", "take", "try_next", "updates", "watch"}
LAZY_TYPES = {"Action", "Calls", "Dataset", "Events", "Explanation", "Reply", "Result", "Status"}


def is_plain_getter(owner: str, name: str, signature: dict[str, Any]) -> bool:
    """Whether it takes only `self`, leaves it as it was, and returns something that it holds."""
    inputs, output = signature["inputs"], signature["output"]
    if [argument for argument, _ in inputs] != ["self"] or output is None:
        return False
    returned = output.get("resolved_path", {}).get("path", "").split("::")[-1]
    if returned in LAZY_TYPES or output == {"generic": "Self"} or name.startswith("to_"):
        return False
    if name in VERBS and not owner.endswith("Id") and owner not in {"Hold", "MemoryStatus"}:
        return False
    is_borrowed = "borrowed_ref" in inputs[0][1]
    return is_borrowed or "primitive" in output or name == "as_str"


def missing_in(path: Path) -> list[str]:
    items = json.loads(path.read_text())["index"]
    missing = []
    for item in items.values():
        block = item["inner"].get("impl")
        if block is None or block["trait"] is not None:
            continue
        owner = block["for"]["resolved_path"]["path"].split("::")[-1]
        for method in (items[str(id)] for id in block["items"]):
            function, name = method["inner"].get("function"), method["name"]
            if function is None or "```" in (method["docs"] or ""):
                continue
            if not is_plain_getter(owner, name, function["sig"]):
                missing.append(f"{method['span']['filename']}: {owner}::{name}")
    return missing


if __name__ == "__main__":
    found = sorted(method for path in sys.argv[1:] for method in missing_in(Path(path)))
    sys.exit("\n".join(["These public methods need an example:", *found]) if found else 0)
