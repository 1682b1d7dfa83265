"""A suite: cases, and how to run and grade them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr

from stepcheck.model.agent_kinds import Agent
from stepcheck.model.case import Case
from stepcheck.model.fields import Written, listed
from stepcheck.model.gate import Gate
from stepcheck.model.language_models import Function, JudgeSettings, ModelSettings, Price, or_function
from stepcheck.model.traits import Traits


class Suite(Written):
    version: Literal[1] = 1
    agent: Agent | None = Field(None, description="module:function, or settings with url, command or model.")
    environment: Function | None = Field(None, description="module:function that opens a fresh environment.")
    variants: dict[str, Annotated[dict[str, Any], BeforeValidator(lambda config: config or {})]] = Field(
        {}, description="Named configurations of the agent. The first is the default."
    )
    tools: dict[str, Traits] = Field({}, description="Traits, by tool name or glob.")
    judge: Annotated[
        JudgeSettings | None, BeforeValidator(or_function, json_schema_input_type=JudgeSettings | str | None)
    ] = None
    model: Annotated[
        ModelSettings | None, BeforeValidator(or_function, json_schema_input_type=ModelSettings | str | None)
    ] = Field(None, description="Writes cases and plays simulated users. Default: the judge's model.")
    prices: dict[str, Price] = Field({}, description="For a million tokens, by model name or glob.")
    checks: Annotated[list[Function], BeforeValidator(listed)] = Field([], description="(case, trace) -> findings")
    gates: Annotated[
        list[Annotated[str, AfterValidator(lambda text: Gate.parse(text).text)]], BeforeValidator(listed)
    ] = Field([], description='Thresholds such as "success >= 0.9".')
    defaults: dict[str, Any] = Field({}, description="Case fields, for cases that don't set them.")
    cases: list[Case] = []

    _path: Path | None = PrivateAttr(None)
    _folder: Path | None = PrivateAttr(None)

    @property
    def path(self) -> Path | None:
        """The file this suite was read from."""
        return self._path

    @property
    def name(self) -> str:
        return str(self._path or "suite")

    @property
    def folder(self) -> Path:
        return self._folder or (self._path.resolve().parent if self._path else Path.cwd())

    def for_elsewhere(self) -> Self:
        """Without its cases, for a process that has another working folder."""
        copy = self.model_copy(update={"cases": []})
        copy._folder = self.folder
        return copy
