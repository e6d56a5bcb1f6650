"""Kinds of record: how an object becomes named fields, and checked fields become an object."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

from .rules import ANY, TEXT, Rule, Sizes, dict_of, require

_REQUIRED: Any = object()
UNSET: Any = object()  # as a default: the object then has no such attribute
_OUTPUT_CONFIG = "_sklearn_output_config"


@dataclass(frozen=True)
class Field:
    """A rule, with the attribute that holds the field, and with its value in files that are older than it."""

    rule: Rule
    attribute: str | None = None
    default: Any = _REQUIRED


class Kind:
    """A record that the class `holder` holds in memory. Files know only `name` and the names of `fields`.

    A field is held by the attribute of its name, unless it names another. `make` takes the attributes as
    keywords, and is the class by default. `check` raises ValueError if an object's parts do not agree.
    """

    _suffix = ""

    def __init__(
        self,
        name: str,
        holder: type,
        fields: Mapping[str, Rule | Field],
        *,
        check: Callable[[Any], None] | None = None,
        make: Callable[..., Any] | None = None,
        unsaved: Iterable[str] = (),
    ) -> None:
        self.name, self.holder, self._check, self._make = name, holder, check, make or holder
        self.fields = {key: each if isinstance(each, Field) else Field(each) for key, each in fields.items()}
        self._attributes = {key: each.attribute or key + self._suffix for key, each in self.fields.items()}
        self._known = {*self._attributes.values(), *unsaved}

    def fields_of(self, value: Any) -> dict[str, Any]:
        """The fields to save."""
        if lost := [name for name in self._state_of(value) if name not in self._known]:
            raise TypeError(f"{self.holder.__name__}.{lost[0]} is not a part of the saved format.")
        return {key: getattr(value, name) for key, name in self._attributes.items() if hasattr(value, name)}

    def build(self, fields: Mapping[str, Any]) -> Any:
        """The object with these saved fields."""
        return self._checked(self._make(**self._as_attributes(fields)))

    def _state_of(self, value: Any) -> list[str]:
        return [each.name for each in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []

    def _as_attributes(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := [key for key in fields if key not in self.fields]:
            raise ValueError(f"its {self.name} has an unknown field, {unknown[0]!r}")
        attributes, sizes = {}, Sizes()
        for key, field in self.fields.items():
            value = fields.get(key, field.default)
            try:
                require(value is not _REQUIRED, "is missing")
                if value is not UNSET:
                    field.rule(value, sizes)
                    attributes[self._attributes[key]] = value if key in fields else copy(value)
            except ValueError as error:
                raise ValueError(f"the field {key!r} of its {self.name} {error}") from error
        return attributes

    def _checked(self, value: Any) -> Any:
        if self._check is not None:
            try:
                self._check(value)
            except ValueError as error:
                raise ValueError(f"in its {self.name}, {error}") from error
        return value


class EstimatorKind(Kind):
    """A scikit-learn estimator: its "options", its "output" setting and, if it is fitted, `fields`.

    A field is held by the attribute of its name and an underscore.
    """

    _suffix = "_"

    def fields_of(self, value: Any) -> dict[str, Any]:
        output = {"output": getattr(value, _OUTPUT_CONFIG)} if hasattr(value, _OUTPUT_CONFIG) else {}
        return {"options": value.get_params(deep=False), **output, **super().fields_of(value)}

    def build(self, fields: Mapping[str, Any]) -> Any:
        fitted = dict(fields)
        options, output = fitted.pop("options"), fitted.pop("output", None)
        dict_of(ANY)(options, {})
        estimator = self._make(**options)
        if output is not None:
            dict_of(TEXT)(output, {})
            setattr(estimator, _OUTPUT_CONFIG, output)
        if not fitted:
            return estimator
        vars(estimator).update(self._as_attributes(fitted))
        return self._checked(estimator)

    def _state_of(self, value: Any) -> list[str]:
        return [name for name in vars(value) if name.endswith("_") and not name.startswith("_")]
