"""The settings of a twin."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from unlearnlab.data.tables.settings import TableData

Generator = Literal["people", "copula", "cart", "smote"]

SUFFIX = ".twin.json"
NOT_PRIVATE = (
    "A twin is not private: it is fitted on real people, and holds their values. Protect it as you protect the table."
)


class TwinData(TableData):
    """New people, drawn to resemble those of a table. `path` is the table, or a twin saved as `.twin.json`.

    It takes no `test_path`, and its label must be a class.
    """

    kind: Literal["twin"] = "twin"  # type: ignore[assignment]
    generator: Generator = Field(
        default="people",
        description="How the rows are drawn. `people` draws whole people; the others are baselines that draw rows.",
    )
    people: int | None = Field(
        default=None, ge=2, le=10**9, description="How many people to draw, if not as many as the table has."
    )
    kl_scale: float = Field(
        default=1.0,
        ge=0,
        le=100,
        description="Multiplies the KL divergence between the classes. Below 1 they are harder to tell apart.",
    )
    seed: int = Field(default=0, ge=0, description="The seed of the draw. Another seed draws other people.")

    @property
    def saved(self) -> bool:
        """Whether `path` is a fitted twin, and no table."""
        return self.path.name.lower().endswith(SUFFIX)

    @property
    def table(self) -> TableData:
        return TableData(
            **{name: value for name, value in self if name in _READING and value is not None}, path=self.path
        )

    def drawing(self) -> dict[str, Any]:
        """What decides whom a fitted twin draws, for a cache key."""
        return {name: value for name, value in self if name not in TableData.model_fields}

    @model_validator(mode="after")
    def _is_of_one_table_of_classes(self) -> Self:
        if self.task == "regression":
            raise ValueError("a twin is fitted class by class, and a regression has none; make classes with data.bins")
        if self.test_path:
            raise ValueError("a twin draws its test people too; remove data.test_path, and use split.test")
        if not (self.label or self.saved):
            raise ValueError(f"a twin of a table needs data.label; add it. A saved twin's name ends in {SUFFIX}")
        return self

    @model_validator(mode="after")
    def _keys_suit_the_generator(self) -> Self:
        if self.generator != "people" and self.kl_scale != 1:
            raise ValueError(f"{self.generator} has no KL to scale; remove data.kl_scale, or use generator: people")
        if self.saved and self.generator != "people":
            raise ValueError(f"{self.generator} draws from the table itself; give the table as data.path")
        for name in _READING if self.saved else ():
            if getattr(self, name) != TableData.model_fields[name].get_default(call_default_factory=True):
                raise ValueError(f"data.{name} says how to read a table, and this twin is fitted already; remove it")
        return self


_READING = [name for name in TableData.model_fields if name not in ("kind", "path")]
