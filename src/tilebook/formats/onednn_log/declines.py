"""Why faster kernels declined a problem, as ``ONEDNN_VERBOSE=all`` logs it.

Most such lines name neither the problem nor the kernel, only a source file. They belong
to the next primitive of their kind that is created.
"""

from pathlib import PureWindowsPath

from tilebook.formats.onednn_log.tally import MAX_GROUPS, MAX_QUOTE, Case, is_case

_MAX_REASONS = 12

Reasons = dict[str, str]  # each reason, and the first kernel to give it


class Declines:
    def __init__(self) -> None:
        self._by_problem: dict[tuple[str, str], Reasons] = {}

    def note(self, text: str) -> None:
        """Take ``primitive,[the fields of a call,]reason,file:line``."""
        primitive, _, rest = text.partition(",")
        rest, _, place = rest.rpartition(",")
        *fields, reason = rest.split(",", len(Case._fields))
        if is_case(",".join(fields)):
            case = Case(*fields)
            self._keep(case.primitive, case.problem, reason, case.implementation)
        elif rest:
            file = PureWindowsPath(place.rpartition(":")[0])  # it takes either slash
            self._keep(primitive, "", rest, file.stem)

    def settle(self, created: Case) -> None:
        """Give a new primitive the reasons that named no problem."""
        waiting = self._by_problem.pop(_key(created.primitive, ""), {})
        for reason, kernel in waiting.items():
            self._keep(created.primitive, created.problem, reason, kernel)

    def reasons(self, primitive: str, problem: str) -> Reasons:
        return self._by_problem.get(_key(primitive, problem), {}) if problem else {}

    def _keep(self, primitive: str, problem: str, reason: str, kernel: str) -> None:
        key = _key(primitive, problem)
        if key in self._by_problem or len(self._by_problem) < MAX_GROUPS:
            reasons = self._by_problem.setdefault(key, {})
            if len(reasons) < _MAX_REASONS:
                reasons.setdefault(reason.strip()[:MAX_QUOTE], kernel[:MAX_QUOTE])


def _key(primitive: str, problem: str) -> tuple[str, str]:
    return primitive[:MAX_QUOTE], problem[:MAX_QUOTE]
