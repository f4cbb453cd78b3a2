"""The panel's routes in the Jupyter server. They are a client of the control socket, and keep nothing themselves."""


def _jupyter_server_extension_points() -> list[dict[str, object]]:
    from kernel_gateway.jupyter.extension.app import PanelApp

    return [{"module": __name__, "app": PanelApp}]
