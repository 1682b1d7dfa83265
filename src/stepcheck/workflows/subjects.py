"""What a suite puts under test, whatever kind of agent it names."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from stepcheck.agents.loading import load_function
from stepcheck.agents.subject import Subject
from stepcheck.formats.validation import validated
from stepcheck.model.agent_kinds import AgentKind, CommandAgent, HttpAgent, LoopAgent, Outside
from stepcheck.model.case import Case, SimulatedUser
from stepcheck.model.errors import InputError
from stepcheck.model.suite import Suite
from stepcheck.workflows.language_models import loaded, prompt_text, suite_client

if TYPE_CHECKING:
    from stepcheck.agents.simulated_user import Simulator


def subject_of(suite: Suite, cases: Sequence[Case], config: dict[str, Any], timeout: float) -> Subject:
    agent, environment = suite.agent, suite.environment
    if agent is None:
        raise InputError(f'{suite.name}: no agent to run. Add "agent: module:function", or give --agent.')
    return Subject(
        _callable(agent, suite, config, timeout),
        load_function(environment, suite.folder, f"{suite.name}, environment") if environment else None,
        suite.name,
        is_outside=isinstance(agent, Outside),
        simulator=_simulator(suite, cases),
    )


def _callable(agent: AgentKind, suite: Suite, config: dict[str, Any], timeout: float) -> Callable[..., Any]:
    place = f"{suite.name}, agent"
    if isinstance(agent, HttpAgent):
        from stepcheck.agents.http import http_agent

        return http_agent(_varied(agent, config, place), timeout, place)
    if isinstance(agent, CommandAgent):
        from stepcheck.agents.command import command_agent

        return command_agent(_varied(agent, config, place), suite.folder, place)
    if isinstance(agent, LoopAgent):
        from stepcheck.agents.loop import ToolLoop
        from stepcheck.llm.client import Client

        # Nothing else reads the loop's variant, so a key that it doesn't know is a mistake.
        loop = validated(LoopAgent, dict(agent) | config, f"{suite.name}, variant")
        tools = [load_function(tool, suite.folder, f"{place}, tool") for tool in loop.tools]
        return ToolLoop(Client(loaded(loop, suite, place), place), prompt_text(loop.prompt, suite), tools, place)
    return load_function(agent, suite.folder, place)


def _varied(agent: Any, config: dict[str, Any], place: str) -> Any:
    """A variant may name another deployment or program."""
    own = {key: value for key, value in config.items() if key in ("url", "command") and hasattr(agent, key)}
    return validated(type(agent), dict(agent) | own, f"{place}, variant")


def _simulator(suite: Suite, cases: Sequence[Case]) -> "Simulator | None":
    if not (case := next((case for case in cases if isinstance(case.user, SimulatedUser)), None)):
        return None
    from stepcheck.agents.simulated_user import Simulator

    return Simulator(suite_client(suite, f"the simulated user of case {case.case_id}"))
