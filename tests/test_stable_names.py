"""Names that stored data, other processes or the docs depend on, and that a rename would silently break."""

import importlib
import importlib.util
import json
import pkgutil
import re
from pathlib import Path

import pytest
from msgspec import Struct

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "kernel_gateway"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NOT_MODULES = {f"kernel_gateway.{name}" for name in ("calls", "caller", "outcome", "session")}  # a logger, and spans

# Checkpoints hold these by module and name, below `kernel_gateway.kernel`. Add to this list; never change an entry.
PICKLED = {
    "checkpoint.arrays": "restore_array restore_for_inference restore_gradient restore_storage restore_subclass "
    "restore_typed_storage restore_view",
    "checkpoint.batches": "restore_batch restore_nothing",
    "checkpoint.buffers": "restore_buffer restore_owner restore_text",
    "checkpoint.classes": "restore_class restore_class_state restore_enum_member restore_enum_state",
    "checkpoint.extras.attributes": "Watched",
    "checkpoint.extras.collect": "ExtrasIndex",
    "checkpoint.extras.places": "Place restore_original",
    "checkpoint.frames": "restore_block_sharing restore_index_sharing restore_series restore_slice",
    "checkpoint.instances": "restore_content restore_empty restore_hashable restore_hashable_state restore_state",
    "checkpoint.manifest": "Manifest Surroundings",
    "checkpoint.members": "restore_attribute restore_container restore_content restore_library_member",
    "checkpoint.nested": "restore_inner restore_state",
    "checkpoint.sets": "restore_constants restore_order",
    "checkpoint.spans": "SpanTable",
    "checkpoint.sympy_expressions": "restore_expression",
    "discovery": "Results",
    "inventory": "namespace",
    "pickling": "restore_code",
    "proxy": "Text find",
    "reducers": "restore_attributes restore_cached restore_dispatcher restore_member restore_path restore_view",
}

# A tag is its class's name unless the class sets one. To rename a class, give it its old name as `tag`.
WIRE_TAGS = {
    "control": """
        Asked Close Complete Decide Download Execute FindTools Finished Fork Inspect Interrupt ListApprovals ListFiles
        ListServers ListSessions ListUndelivered ListVariables NewSession Prompted Queued ReadCalls ReadCells
        ReadDeliveries ReadNotebook Release Reload Rename Restart Reveal Shown Stay Upload Withdrawn
    """,
    "wire": """
        Busy Clash Exited Explain Failed Finished Headroom Import Install Interrupt LimitHit Picture PrivateFigure
        Proved ReadPicture SavedFigure Settle Settled Share Usage
    """,
}


@pytest.mark.parametrize("module", PICKLED)
def test_what_checkpoints_name_can_be_imported(module):
    imported = importlib.import_module(f"kernel_gateway.kernel.{module}")
    assert [name for name in PICKLED[module].split() if not hasattr(imported, name)] == []


def test_every_restore_function_is_pinned():
    for path in (PACKAGE / "kernel").rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE / "kernel").with_suffix("").parts)
        defined = re.findall(r"^def (restore_\w+)", path.read_text(), re.MULTILINE)
        assert set(defined) <= set(PICKLED.get(module, "").split()), module


@pytest.mark.parametrize(
    ("kernelspec", "module"),
    [("kernel-gateway", "kernel_gateway.jupyter.attach"), ("kernel-gateway-plain", "kernel_gateway.kernel")],
)
def test_the_module_that_a_kernelspec_runs_can_be_imported(kernelspec, module):
    assert module in json.loads((ROOT / "kernelspecs" / kernelspec / "kernel.json").read_text())["argv"]
    importlib.import_module(module)
    assert importlib.util.find_spec(f"{module}.__main__")


def test_the_extension_that_jupyters_config_names_can_be_imported():
    (config,) = ROOT.glob("jupyter-config/*/*.json")
    (module,) = json.loads(config.read_text())["ServerApp"]["jpserver_extensions"]
    assert module == "kernel_gateway.jupyter.extension"
    assert hasattr(importlib.import_module(module), "_jupyter_server_extension_points")


def test_the_modules_that_the_docs_name_can_be_imported():
    texts = [path.read_text() for path in (*PAGES, *ROOT.glob("notebooks/*.toml"))]
    names = {name for text in texts for name in re.findall(r"\bkernel_gateway(?:\.\w+)+", text)} - NOT_MODULES
    assert {"kernel_gateway.control.client", "kernel_gateway.demo"} <= names
    for name in names:
        pkgutil.resolve_name(name)


def test_the_source_files_that_the_docs_name_exist():
    packages = "|".join(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    pattern = rf"`kernel_gateway/([\w/.]+)`|`((?:{packages})/[\w/]+\.py)`"
    paths = {full or short for page in PAGES for full, short in re.findall(pattern, page.read_text())}
    assert "control/requests.py" in paths
    assert [path for path in paths if not (PACKAGE / path).exists()] == []


@pytest.mark.parametrize("package", WIRE_TAGS)
def test_the_wire_tags_are_the_pinned_ones(package):
    structs = set()
    for found in pkgutil.walk_packages([str(PACKAGE / package)], f"kernel_gateway.{package}."):
        if not found.name.endswith(".__main__"):
            classes = [each for each in vars(importlib.import_module(found.name)).values() if isinstance(each, type)]
            structs |= {each for each in classes if issubclass(each, Struct) and each.__module__ == found.name}
    bases = {base for struct in structs for base in struct.__bases__}  # these are never sent
    tags = [struct.__struct_config__.tag for struct in structs - bases]
    assert sorted(filter(None, tags)) == WIRE_TAGS[package].split()
