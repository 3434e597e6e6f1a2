"""A stand-in for CUDA, on which the CUDA builds of PyTorch and JAX run their real allocators.

Memory is only booked, in the NVML stand-in's state, and kernels do nothing. So it rehearses what
a program holds and how it fails, and says nothing about speed or about the real driver.
"""
