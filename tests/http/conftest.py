import pytest

from tests.support.service import serving, tokens
from tests.support.upstream import FIXTURE

CALLERS = {
    "narrow": {
        "policy": {
            "allow": ["fx.*"],
            "deny": ["fx.environment", "fx.resources/*"],
            "ask": ["fx.mirror"],
            "max_calls_per_cell": 3,
        }
    },
    "eager": {"policy": {"allow": ["fx.die", "fx.keywords"], "ask": ["fx.die"]}, "metrics": True},
    "cells": {"limits": {"running_cells": 1}},
    "rate": {"limits": {"requests_per_second": 0.2}},
    "slow": {"limits": {"open_requests": 2}},
    "large": {"limits": {"request_mb": 1, "requests_per_second": 1000}},
    "heavy": {"limits": {"requests_per_second": 1}},
    "sessions": {"limits": {"new_sessions_per_minute": 2}},
    "careless": {"limits": {"requests_per_second": 10_000}},
}


@pytest.fixture(scope="module")
async def service(anyio_backend, tmp_path_factory):
    """Callers share nothing, so a test that uses up a quota has a caller of its own."""
    http = {
        "tokens": tokens("bob", *CALLERS) | {"alice": "${ALICE_TOKEN}"},
        "callers": CALLERS,
        "allowed_hosts": ["Gateway.example", "pinned.example:8443"],
        "allowed_origins": ["https://app.example/", "http://localhost:*"],
    }
    policy = {"deny": ["fx.die"], "ask": ["fx.keywords"]}
    settings = {"servers": {"fx": FIXTURE, "payroll": FIXTURE}, "policy": policy, "http": http}
    async with serving(
        tmp_path_factory.mktemp("service"), settings, env={"ALICE_TOKEN": tokens("alice")["alice"]}
    ) as it:
        yield it
