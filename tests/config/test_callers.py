"""What a caller of the HTTP service takes from its own entry, and what from the entry for all."""

import pytest

from kernel_gateway.config.http import Http

FOR_ALL = {"policy": {"deny": ["payroll.*"]}, "limits": {"running_cells": 2}}


def http(own, for_all):
    return Http.model_validate({"tokens": {"ann": "a" * 32}, "callers": {"ann": own, "*": for_all}})


@pytest.mark.parametrize(
    ("own", "policy_of", "running_cells"),
    [
        ({}, "*", 2),
        ({"metrics": True}, "*", 2),
        ({"limits": {"running_cells": 9}}, "*", 9),
        ({"policy": {}}, "ann", 2),
        ({"policy": {}, "limits": {}}, "ann", Http().limits.running_cells),
    ],
)
def test_a_caller_takes_what_it_does_not_set_from_the_entry_for_all(own, policy_of, running_cells):
    settings = http(own, FOR_ALL)
    assert (settings.entry_for("ann"), settings.limits_for("ann").running_cells) == (policy_of, running_cells)


@pytest.mark.parametrize(
    ("own", "for_all", "is_shown"),
    [
        ({"limits": {}}, {}, True),
        ({"limits": {}}, {"metrics": False}, False),
        ({"limits": {}}, FOR_ALL, False),
        ({"metrics": True}, FOR_ALL, True),
        ({}, FOR_ALL | {"metrics": True}, True),
        ({"policy": {}}, {"metrics": True}, False),
    ],
)
def test_a_narrower_policy_hides_the_metrics_unless_its_entry_or_the_callers_shows_them(own, for_all, is_shown):
    assert http(own, for_all).shows_metrics("ann") is is_shown
