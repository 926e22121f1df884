"""A stored model, less all that it learnt."""

import json
from collections.abc import Mapping

from unlearnlab.erasure.external import ABOUT, INPUTS


def template_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """All that is needed to build another model of this kind: the settings, the user's code and any frozen layers."""
    about = json.loads(files[ABOUT])
    if "shards" in about:
        about |= {"shards": [], "sisa": None}
    kept = {name: files[name] for name in (*about["code"], INPUTS, "backbone.safetensors") if name in files}
    return kept | {ABOUT: json.dumps(about, indent=1).encode()}
