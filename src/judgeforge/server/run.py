"""Starting the server."""

import logging
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from typing import Any

import uvicorn

from judgeforge.core.criterion import Criterion
from judgeforge.core.errors import InputError
from judgeforge.core.verdict import Mode
from judgeforge.guard import Guard
from judgeforge.judge import Judge
from judgeforge.rewards import judge_reward
from judgeforge.server.app import make_app

logger = logging.getLogger(__name__)


def serve(
    source: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8400,
    token: str | None = None,
    criteria: Sequence[str] = (),
    gates: Sequence[str] = (),
    guarded: Mapping[Criterion | str, float] | None = None,
    mode: Mode | None = None,
    thinks: bool | None = None,
    most_waiting: int = 16_384,
    **loading: Any,
) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish what was accepted."""
    if not token and not _is_loopback(host):
        raise InputError(f"Listening on {host} needs a token. Set JUDGEFORGE_SERVE_TOKEN.")
    reward = judge_reward(
        Judge.load(source, **loading), criteria, gates=gates, mode=mode, thinks=thinks
    )
    served = [criterion for name in criteria for criterion in reward.objective.criteria_named(name)]
    logger.info("Serving %s mode on http://%s:%d, with docs at /docs.", reward.mode, host, port)
    app = make_app(reward, Guard(reward.judge, guarded or (), mode), served, token, most_waiting)
    uvicorn.run(app, host=host, port=port, access_log=False, log_level="warning")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
