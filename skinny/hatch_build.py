"""Puts the packages into the light distribution: from the folder above, or in an sdist from its own."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGES = ("search_spaces", "sweeps", "trainables", "dashboards")


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        own = Path(self.root)
        source = own if (own / "sweeps").is_dir() else own.parent
        build_data["force_include"] |= {str(source / name): name for name in PACKAGES}
