"""What a kernel shows for `tools`, for one server and for one tool: `print`, `dir`, `help` and signatures."""

from functools import partial

import anyio.lowlevel

from kernel_gateway.errors import CallError
from kernel_gateway.tools.catalog import Catalog
from kernel_gateway.tools.cell_origin import CellOrigin
from kernel_gateway.tools.context import CallContext
from kernel_gateway.tools.describe.discovery import ListedTool
from kernel_gateway.wire.calls import Description, KernelRequest, Parameter

_TOOLS_PER_TURN = 20


async def describe(catalog: Catalog, call: KernelRequest, context: CallContext) -> Description:
    admit = partial(context.vault.admit_text, teaches=False)
    if call.server is None:
        listed = ", ".join(f"tools.{name}" for name in catalog.python_names)
        text = f"{listed}\nPrint one to see its tools." if listed else "No servers are set up."
        return Description(text, catalog.python_names)
    try:
        upstream = catalog.upstream(call.server)
        origin = CellOrigin(context, upstream.name, upstream.name) if upstream.is_per_caller else None  # for a login
        server_tools = await catalog.server_tools(upstream, origin)
    except CallError as error:
        raise CallError(admit(str(error))) from None
    context.calls.note_servers(server_tools.server)
    if call.tool is None:
        lines = []
        for binding in server_tools.bindings.values():
            lines.append(ListedTool(server_tools, binding).summary("python"))
            if len(lines) % _TOOLS_PER_TURN == 0:
                await anyio.lowlevel.checkpoint()  # each schema is read for the first time
        text = "\n".join(lines)
        return Description(admit(text) or f"Server '{server_tools.server}' has no tools.", server_tools.python_names)
    binding = server_tools.binding(call.tool)
    parameters = tuple(
        Parameter(each.name, admit(each.type), None if each.required else admit(each.default or "..."))
        for each in binding.parameters()
    )
    return Description(
        admit(ListedTool(server_tools, binding).documentation(context.shapes, "python")), parameters=parameters
    )
