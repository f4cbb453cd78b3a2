"""Jupyter's own conformance tests, on a notebook with no gateway running and no `%attach`.

The pager's does not apply: `name?` is shown as output, as the model would get it.
"""

import os

import jupyter_kernel_test
import pytest

from kernel_gateway.control.options import CONFIG_VARIABLE
from tests.support.agent import write_config
from tests.support.person import KERNELSPECS


@pytest.fixture(scope="module", autouse=True)
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    os.symlink(KERNELSPECS, folder / "kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JUPYTER_PATH", str(folder))
        patch.setenv(CONFIG_VARIABLE, str(write_config(folder, {})))
        yield


class TestKernel(jupyter_kernel_test.KernelTests):
    kernel_name = "kernel-gateway"
    language_name = "python"
    file_extension = ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('oops', file=sys.stderr)"
    completion_samples = [{"text": "zi", "matches": {"zip"}}, {"text": "%att", "matches": {"%attach"}}]
    complete_code_samples = ["1", "print('hello, world')", "def f(x):\n  return x*2\n\n\n", "%reveal"]
    incomplete_code_samples = ["print('''hello", "def f(x):\n  x*2"]
    invalid_code_samples = ["import = 7q"]
    code_generate_error = "raise ValueError('no')"
    code_execute_result = [
        {"code": "1+2+3", "result": "6"},
        {"code": "[n*n for n in range(4)]", "result": "[0, 1, 4, 9]"},
    ]
    code_display_data = [
        {"code": "from IPython.display import HTML; display(HTML('<b>test</b>'))", "mime": "text/html"},
        {"code": "from IPython.display import JSON; display(JSON({'a': 1}))", "mime": "application/json"},
    ]
    code_history_pattern = "1?2*"
    supported_history_operations = ("tail", "range", "search")
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"
    test_pager = None
