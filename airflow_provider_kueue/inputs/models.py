"""The base of the typed arguments that DAG authors write. Importing it must stay cheap."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
)

from airflow_provider_kueue.inputs.findings import Findings, child, closest
from airflow_provider_kueue.inputs.scalars import to_text

_RENDERED = "rendered"


def _scalar(value: Any) -> Any:
    to_text(value)
    return value


Text = Annotated[str, PlainValidator(to_text)]
Number = Annotated[int | float | str, PlainValidator(_scalar)]
"""A count or a size. Whoever uses it reads its text, which may have a unit."""


class Arguments(BaseModel):
    """Checked as the DAG is parsed, except for fields that Airflow has yet to render."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _wait_for_rendering(
        cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if info.context != _RENDERED and _is_templated(value):
            return value
        return validate(value)


def _is_templated(value: object) -> bool:
    if isinstance(value, str):
        return "{{" in value or "{%" in value
    if isinstance(value, dict):
        return any(map(_is_templated, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_is_templated, value))
    return hasattr(value, "resolve") and not isinstance(value, os.PathLike)  # An XComArg.


def plain(value: Any) -> Any:
    """A copy with dicts in place of our models and of the Kubernetes client's."""
    if hasattr(type(value), "attribute_map"):
        fields = {key: getattr(value, name) for name, key in value.attribute_map.items()}
        return {key: plain(each) for key, each in fields.items() if each is not None}
    if isinstance(value, BaseModel):
        return {name: plain(each) for name, each in value if name in value.model_fields_set}
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Model = TypeVar("Model", bound=Arguments)


def validated(model: type[Model], value: object, path: str, findings: Findings) -> Model:
    """The model of a rendered value. Fields that don't fit are reported and left out."""
    fields = {} if value is None else plain(value)
    try:
        return model.model_validate(fields, context=_RENDERED)
    except ValidationError as error:
        errors = error.errors(include_input=False)
    for each in errors:
        reason = each["msg"].removeprefix("Value error, ")
        if each["type"] == "extra_forbidden":
            known = model.model_fields if len(each["loc"]) == 1 else ()
            reason = f"unknown field; {_advice(str(each['loc'][-1]), known)}"
        elif each["type"] == "model_type":
            reason = "expected a dict"
        place = path
        for key in each["loc"]:
            place = child(place, key)
        findings.refuse(place, reason[0].lower() + reason[1:])
    if not isinstance(fields, dict):
        return model()
    unfit = {each["loc"][0] for each in errors}
    fitting = {name: each for name, each in fields.items() if name not in unfit}
    return model.model_validate(fitting, context=_RENDERED)


def _advice(name: str, known: Iterable[str]) -> str:
    if meant := closest(name, known):
        return f"did you mean {meant}?"
    return f"the fields are {', '.join(known)}" if known else "remove it"
