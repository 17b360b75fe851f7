"""What this machine offers, found without importing PyTorch where there is no GPU."""

import ctypes
import shutil
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def why_no_gpu() -> str:
    """Empty if PyTorch can use an NVIDIA GPU."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    if _version("torch").endswith("+cpu"):
        return "this PyTorch is built without CUDA"
    import torch

    return "" if torch.cuda.is_available() else "PyTorch finds no GPU that it can use"


def has_vnni() -> bool:
    """Whether the CPU sums products of bytes in one instruction. Older x86 ones clip such sums."""
    cpus = Path("/proc/cpuinfo")
    return cpus.exists() and "_vnni" in cpus.read_text()


def has_triton() -> bool:
    """Whether torch.compile can make GPU kernels, with the C compiler that their launcher needs."""
    return bool(find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")))


def tensorrt_packages() -> tuple[str, str] | None:
    """The installed converter with its version, and the name under which its TensorRT is imported."""
    for converter, library in ("torch-tensorrt-rtx", "tensorrt_rtx"), ("torch-tensorrt", "tensorrt"):
        if version := _version(converter):
            return f"{converter} {version}", library
    return None
