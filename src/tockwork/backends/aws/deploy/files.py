"""Finds the files that make the stack: in the installed package, or else in the checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[3]

_SHIPPED = Path(__file__).resolve().parent / "shipped"
STACK_ROOT = _SHIPPED if _SHIPPED.is_dir() else PACKAGE.parents[1]
"""Holds `template.yaml` and what it is built from. The wheel's build copies them to `shipped`."""
