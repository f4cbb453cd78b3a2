"""The imports among the panel's sources."""

import os
import re
from graphlib import TopologicalSorter
from pathlib import Path

from labextension.build import HERE

_RELATIVE_IMPORT = re.compile(r"""(?:from|import)\s*\(?['"](\.[^'"]*)['"]""")


def test_no_modules_import_each_other_even_for_types():
    imports = {
        file.with_suffix(""): {
            Path(os.path.normpath(file.parent / target)) for target in _RELATIVE_IMPORT.findall(file.read_text("utf-8"))
        }
        for file in HERE.glob("src/**/*.ts*")
    }
    assert HERE / "src/session/panel" in imports[HERE / "src/index"]
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the modules
