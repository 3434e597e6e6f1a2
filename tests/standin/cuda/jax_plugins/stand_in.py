"""JAX loads this before its backends. It would try CUDA only if /dev/nvidiactl existed."""

from jax._src import hardware_utils


def initialize():
    hardware_utils.has_visible_nvidia_gpu = lambda: True
