"""Errors that the SDK makes up and marks only by their words. If one is reworded, `upstream.py` must follow.

Otherwise it would pass for a refusal, and the model would not learn that the call may have had an effect.
"""

import pytest

from kernel_gateway.tools.upstreams.upstream import UnknownOutcomeError
from tests.support.direct import act, running
from tests.support.web import Web

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("path", "arguments", "reason"),
    [
        pytest.param("/json", {"raw": "{"}, "not valid JSON-RPC", id="Failed to parse JSON response"),
        pytest.param("/events", {"raw": "{"}, "not valid JSON-RPC", id="Failed to parse SSE message"),
        pytest.param("/events", {"size": 2**21}, "larger than 1 MB", id="SSE stream failed"),
        pytest.param("/json", {"status": 200, "type": "text/html"}, "not valid JSON-RPC", id="Unexpected content type"),
        pytest.param("/json", {"status": 202}, "not valid JSON-RPC", id="server answered a request with 202"),
    ],
)
async def test_an_error_that_the_sdk_made_up_is_an_unknown_outcome(tmp_path, path, arguments, reason):
    with Web() as web:
        async with running(web.server(path, max_result_mb=1), tmp_path) as upstream:
            with pytest.raises(UnknownOutcomeError, match=reason):
                await act(upstream, **arguments)
