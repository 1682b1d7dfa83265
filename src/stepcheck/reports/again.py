"""The command that shows a failure again."""

import shlex
from collections.abc import Sequence

from stepcheck.model.run import Run
from stepcheck.model.trial import Trial

_CARRIED = ("agent", "environment", "timeout", "max_steps")


def command_for(run: Run, trial: Trial, store: str | None) -> str:
    """A live trial is run again with its seed. A recorded one can only be looked at."""
    variant = run.variant.get("name") if run.variant else None
    is_on_disk = run.suite and "<" not in f"{run.options.get('agent')}{run.options.get('environment')}"
    if run.kind == "run" and run.suite and is_on_disk and (variant or not run.variant):
        words = ["run", run.suite, *(["--variant", variant] if variant else []), "--case", trial.case_id]
        words += ["--seed", trial.seed]
        for name in _CARRIED:
            words += [f"--{name.replace('_', '-')}", run.options[name]] if name in run.options else []
        words += ["--strict"] if run.options.get("strict") else []
    else:
        words = ["show", trial.trace_id]
    return command(words, store)


def command(words: Sequence[object], store: str | None) -> str:
    return " ".join(map(_quoted, ["stepcheck", *words, *(["--store", store] if store else [])]))


def _quoted(word: object) -> str:
    """shlex would also quote Chinese, which no shell needs."""
    written = f"{word:g}" if isinstance(word, float) else str(word)
    plain = "".join("a" if character.isalnum() else character for character in written)
    return written if shlex.quote(plain) == plain else shlex.quote(written)


def how_to_go_on(run: Run, store: str | None) -> list[str]:
    """For a run that didn't finish, or that the judge left without some verdicts."""
    use = run.summary and run.summary.judge_use
    if run.state == "finished" and not (use and use.errors):
        return []
    notes = [f"Stopped early: {run.stopped_because}"] if run.stopped_because else []
    if run.kind == "run" and run.suite:
        return [*notes, f"To go on: {command(['run', run.suite, '--resume', run.run_id], store)}"]
    return [*notes, "To go on, give the same command again. The judge's verdicts so far are cached."] if use else notes
