"""How an address says which way an operator_benchmark case runs. The controller reads this too, so no torch here."""

from .protocol import Address

FORWARD, BACKWARD = "forward:", "backward:"  # What the key of such a case starts with.

EAGER, JIT, COMPILE = "Eager", "JIT", "Compile"
# A forward case has no other variants. A backward case numbers its own from 0 up, and is always eager.
VARIANTS = {EAGER: 0, JIT: -1, COMPILE: -2}


def in_mode(address: Address, mode: str) -> tuple[Address, str]:
    """The address of the case in this mode, and the mode that it will really run in."""
    if address["key"].startswith(FORWARD):
        return {**address, "variant": VARIANTS[mode]}, mode
    return address, EAGER
