"""Whether a call runs, asks or is refused. Each module is one step of that."""

from toolcrib.engine.policy.auto import Review, review
from toolcrib.engine.policy.origins import Origins
from toolcrib.engine.policy.rules import check_rules, may_ask, verdict

__all__ = ["Origins", "Review", "check_rules", "may_ask", "review", "verdict"]
