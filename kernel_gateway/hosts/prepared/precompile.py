"""A script that compiles the modules of a new environment on a node, so that the node starts quickly."""

import compileall
import re
import sys
import sysconfig

# Most of the files, and seldom or never imported.
_SKIPPED = re.compile(r"/tests?/|/site-packages/(faker|debugpy|phonenumbers/\w*data|pygments/lexers|jedi/third_party)/")

if __name__ == "__main__":
    compileall.compile_dir(sysconfig.get_path("purelib"), rx=_SKIPPED, quiet=2)
    if "--standard-library" in sys.argv:  # Python's own images come without its bytecode
        compileall.compile_dir(
            sysconfig.get_path("stdlib"), rx=re.compile(r"/(tests?|idlelib|site-packages)/"), quiet=2
        )
