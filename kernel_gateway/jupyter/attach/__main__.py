import sys

# Without this, ipykernel would load a debugger that has nothing to debug here.
sys.modules["debugpy"] = None  # type: ignore[assignment]


def main() -> None:
    from ipykernel.kernelapp import IPKernelApp

    from kernel_gateway.jupyter.attach.kernel import AttachKernel

    # Its own standard streams stay the Jupyter server's, which is where a standby gateway's log belongs.
    IPKernelApp.launch_instance(kernel_class=AttachKernel, outstream_class=None)
    # It is still answering the request to shut down, on sockets that are closed as this process exits.
    if thread := IPKernelApp.instance().control_thread:
        thread.join(timeout=2)


main()
