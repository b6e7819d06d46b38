"""What the columns of a CSV file are usually called."""

import re

_SYNONYMS = {
    "state": "state s from fromstate statefrom idstatefrom source src sourcestate "
    "currentstate current origin idstate stateid stateindex obs observation",
    "action": "action a idaction actionid actionindex act choice decision",
    "next_state": "nextstate next to tostate stateto idstateto target targetstate "
    "destination dest dst successor statenext newstate snext nexts sprime sp s2",
    "probability": "probability probabilities prob p pr proba transitionprobability "
    "transitionprob chance",
    "rate": "rate rates transitionrate intensity",
    "count": "count counts frequency freq n observed occurrences transitions",
    "reward": "reward rewards r rew payoff immediatereward expectedreward cost costs",
    "outcome": "outcome idoutcome",
    "episode_ends": "episodeends done terminated terminal",
    "start": "start startprobability initial",
    "state_name": "statename",
    "action_name": "actionname",
    "steps_per_unit_time": "stepsperunittime",
    "policy": "policy policyname",
    "episode": "episode episodeid run trajectory demonstration demo",
    "step": "step t time timestep",
}
LABELS = ("state", "action", "next_state", "state_name", "action_name", "policy")
_ROLES = {word: role for role, words in _SYNONYMS.items() for word in words.split()}


def role_of(heading: str) -> str | None:
    """What a column with this heading holds, whatever its case, spacing and unit."""
    text = re.sub(r"\s[(\[].*[)\]]$", "", heading.casefold())
    if text in ("s'", "s\N{PRIME}", "s\N{RIGHT SINGLE QUOTATION MARK}", "state'"):
        return "next_state"
    return _ROLES.get(re.sub(r"[\W_]", "", text))


def is_header(cells: list[str]) -> bool:
    """Whether a row surely is a header: S and R alone may be the names of states."""
    roles = {role: cell for cell in cells if (role := role_of(cell))}
    spelled_out = any(len(cell) > 1 for cell in roles.values())
    return "state" in roles and len(roles) > 1 and spelled_out


def is_list(cells: list[str]) -> bool:
    """Whether a row heads a list of transitions. A matrix may have states S and P."""
    roles = {role_of(cell): cell for cell in cells}
    wanted = ("state", "next_state", "probability", "rate")
    found = [roles[role] for role in wanted if role in roles]
    return len(found) > 2 or sum(len(cell) > 1 for cell in found) > 1
