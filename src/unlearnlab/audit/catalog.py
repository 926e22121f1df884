"""Every attack that a study can name."""

from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from unlearnlab.audit.attack import Attack, MembershipAttack

# The modules of this package that each hold an attack, in the order in which forms and reports list them.
_MODULES = (
    "loss_mia",
    "shadow_mia",
    "ks_ratio",
    "lira",
    "rmia",
    "outputs",
    "nearby",
    "label_only",
    "relearn",
    "probe",
    "two_model",
    "distance",
    "retained",
)

ATTACKS: dict[str, type[Attack]] = {
    each.model_fields["kind"].default: each
    for module in (import_module(f"{__package__}.{name}") for name in _MODULES)
    for each in vars(module).values()
    if isinstance(each, type) and issubclass(each, Attack) and each.__module__ == module.__name__
}
# The attacks that decide a verdict. An audit runs them all unless the study lists some.
BATTERY = {kind: attack for kind, attack in ATTACKS.items() if issubclass(attack, MembershipAttack)}

if TYPE_CHECKING:
    AnyAttack = Attack
else:
    AnyAttack = Annotated[Union[*ATTACKS.values()], Field(discriminator="kind")]


def two_sided(kind: str) -> bool:
    return kind in BATTERY and BATTERY[kind].two_sided
