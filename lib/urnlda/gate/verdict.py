"""The gate's verdict, by the one rule under which every check passes or fails.

A run passes if it is in line with the previous run, or else with the median of the last few. The
first lets a real change stand once it has been forced. The second lets a good night follow bad
ones, and needs no guess at which of them were sound.
"""

from urnlda.gate.checks import CHECKS, CheckSpec
from urnlda.gate.comparison import Night
from urnlda.gate.freshness import with_right_clock
from urnlda.gate.run_figures import ModelFigures
from urnlda.stored.manifest import Check, Verdict

HISTORY = 7
"""How many earlier runs the gate looks at."""
_UNTRAINED = "the run was refused before training"


class Gate:
    """The judge of one run. The checks that need no model are made at once, to fail soon."""

    def __init__(self, night: Night, *, is_forced: bool) -> None:
        history = night.history and with_right_clock(night)
        self._night, self._is_forced = night._replace(history=history), is_forced
        self._specs = [each for each in CHECKS if history and each.applies(night.run, history[0])]
        self._outcomes = {  # A text says why that check was skipped.
            each.name: _UNTRAINED if each.needs_model else judge(each, self._night)
            for each in self._specs
        }

    def add_model(self, model: ModelFigures) -> None:
        night = self._night._replace(run=self._night.run._replace(model=model))
        self._outcomes |= {
            each.name: judge(each, night) for each in self._specs if each.needs_model
        }

    def verdict(self) -> Verdict:
        outcomes, is_on = self._outcomes.items(), self._night.run.settings.gate.enabled
        checks = [each for _, each in outcomes if not isinstance(each, str)]
        passed = all(check["passed"] for check in checks)
        outcome = "disabled" if not is_on else "forced" if self._is_forced else "refused"
        return {
            "passed": passed,
            "outcome": "passed" if passed else outcome,
            "checks": checks,
            "skipped": [
                {"name": name, "reason": each} for name, each in outcomes if isinstance(each, str)
            ],
        }


def judge(spec: CheckSpec, night: Night) -> Check | str:
    """Make one check, or say why it is skipped."""
    name, history = spec.name, spec.against(night)
    if not history:
        return "no earlier run has a figure that can be relied on"
    limit = getattr(night.run.settings.gate, spec.setting) * spec.scale(night, name)
    found = spec.compare(night, history[0], limit)
    if isinstance(found, str):
        return found
    if not found.is_in_line:
        others = [
            spec.compare(night, each, limit) for each in history[1:] if not each.has_failed(name)
        ]
        votes = [found, *(each for each in others if not isinstance(each, str))]
        if others and len(votes) == 1 and history[0].has_failed(name):
            return "the previous run failed it, and no older run can be compared"
        if len(votes) == 3:  # Else two bad nights would outvote a folder's first run.
            votes.append(votes[-1])
        agreed = [each for each in votes if each.is_in_line]
        if 2 * len(agreed) >= len(votes):
            finding = f"{found.finding}, but it is in line with the runs before the previous one"
            found = agreed[0]._replace(finding=finding)
    return {
        "name": name,
        "passed": bool(found.is_in_line),
        "finding": found.finding,
        "setting": f"gate.{spec.setting}",
        "value": None if found.value is None else round(float(found.value), 4),
        "limit": spec.limit.format(limit),
        "cause": spec.cause,
        "next_step": f"{spec.step} If the change is real, add --force-publish once.",
    }


def findings(gate: Verdict) -> str:
    """Describe the failed checks in one line."""
    failed = (check for check in gate["checks"] if not check["passed"])
    return "; ".join(f"{check['finding']} ({check['setting']})" for check in failed)
