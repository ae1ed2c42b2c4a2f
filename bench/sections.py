"""The benchmark's sections, and who runs what in those that time the device."""

from dataclasses import dataclass

from bench import cases


@dataclass(frozen=True)
class DeviceSection:
    cases: tuple[cases.Case, ...]
    contenders: tuple[str, ...]


_TORCH, _TRITON, _OCTILE = ("eager", "compile"), ("triton", "triton_pdl"), ("octile", "octile_pdl")

# Octile comes last, so that a fault in a kernel under development, which ends the CUDA context, costs no peer's result.
CONTENDERS = ("copy", *_TORCH, *_TRITON, *_OCTILE)

DEVICE_SECTIONS = {
    "kernels": DeviceSection(cases.KERNELS, _TORCH + _TRITON + _OCTILE),
    "library": DeviceSection(cases.LIBRARY, _TORCH + _OCTILE),
    "cliffs": DeviceSection(cases.CLIFFS, _TRITON + _OCTILE),
}
HOST_SECTIONS = ("compile", "memory", "launch", "bundles")
