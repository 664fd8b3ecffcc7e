"""Runs Chanter on ONNX Runtime's real CUDA provider with no GPU, over the stand-in CUDA of standin.cc.

docs/gpu.md says what that proves. It needs g++ and binutils.
"""

import json
import os
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from .wheels import cached, call, wheels

FOLDER = Path(__file__).resolve().parent
# The release that `chanter setup --gpu` installs.
RUNTIME_VERSION = "1.32.0"
HEADER_WHEELS = ("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88")
NVRTC_WHEEL = "nvidia-cuda-nvrtc==13.5.*"
# The one library answers to all of these names.
LIBRARY_NAMES = (
    "libcuda.so.1",
    "libcudart.so.13",
    "libcublas.so.13",
    "libcublasLt.so.13",
    "libcurand.so.10",
    "libcudnn.so.9",
    "libcudnn.so",
)
FLAGS = ("-std=c++20", "-O1", "-Wall", "-Werror", "-fPIC", "-fvisibility-inlines-hidden")
KERNELS = FOLDER.parents[1] / "policies/src/engine/kernels/kernels.cu"
# Kernels compute nothing, so a bundle passes its load check only if any answer will do.
LIFTED_TOLERANCE = 1e30
# The kinds of work in the log that are kernels or products.
COMPUTING = {"kernel", "gemm", "geam", "scopy", "ltmatmul", "cudnn"}


def runtime_folder() -> Path:
    return wheels("onnxruntime", f"onnxruntime-gpu=={RUNTIME_VERSION}") / "onnxruntime/capi"


def wanted_symbols(provider: Path) -> dict[str, str]:
    """The CUDA functions that the provider uses, each with its symbol version or an empty one."""
    imports = call("nm", "--dynamic", "--undefined-only", provider)
    linked = dict(re.findall(r" ((?:__)?cu\w+)@*(\S*)$", imports, re.MULTILINE))
    # cuDNN is opened at run time, so its functions appear only as strings.
    looked_up = {name.decode(): "" for name in re.findall(rb"\0(cudnn[A-Z]\w+)(?=\0)", provider.read_bytes())}
    return looked_up | linked


def build(folder: Path) -> None:
    """Compiles the stand-in, with a stub that reports success for each function that it leaves out."""
    headers = wheels("headers", *HEADER_WHEELS) / "nvidia/cu13/include"
    compiled, stubs, versions = folder / "standin.o", folder / "stubs.cc", folder / "versions.map"
    call("g++", *FLAGS, "-isystem", headers, "-c", FOLDER / "standin.cc", "-o", compiled)

    wanted = wanted_symbols(runtime_folder() / "libonnxruntime_providers_cuda.so")
    written = {line.split()[-1] for line in call("nm", "--defined-only", compiled).splitlines()}
    stubs.write_text("".join(f'extern "C" int {name}() {{ return 0; }}\n' for name in sorted(wanted.keys() - written)))
    by_version: defaultdict[str, str] = defaultdict(str)
    for name, version in wanted.items():
        if version:
            by_version[version] += f" {name};"
    versions.write_text("".join(f"{version} {{ global:{names} }};\n" for version, names in by_version.items()))

    call("g++", "-shared", "-fPIC", compiled, stubs, f"-Wl,--version-script={versions}", "-o", folder / "libstandin.so")
    for name in LIBRARY_NAMES:
        (folder / name).symlink_to("libstandin.so")


def environment(log: Path) -> dict[str, str]:
    """The variables that put a Chanter on the stand-in. It starts `log` afresh."""
    sources = sorted([*FOLDER.glob("*.cc"), *FOLDER.glob("*.h"), Path(__file__)])
    library = cached("standin", "".join(source.read_text() for source in sources), build)
    nvrtc = wheels("nvrtc", NVRTC_WHEEL) / "nvidia/cu13/lib"
    log.write_text("")
    return {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(library), str(nvrtc), os.environ.get("LD_LIBRARY_PATH")])),
        "ORT_DYLIB_PATH": str(runtime_folder() / f"libonnxruntime.so.{RUNTIME_VERSION}"),
        "STANDIN_LOG": str(log.absolute()),
    }


def computing(precision: str) -> dict[str, str]:
    """The further variable with which the stand-in runs Chanter's own kernels, matrix products and casts."""
    source = FOLDER / "kernels_on_cpu.cc"

    def build_kernels(folder: Path) -> None:
        # The kernels are written for NVRTC, which has no rule against reading memory through another type.
        options = ["-fno-strict-aliasing", "-Wno-unknown-pragmas", f"-D{precision.upper()}", "-I", KERNELS.parent]
        call("g++", *FLAGS, *options, "-shared", source, "-o", folder / "kernels.so")

    recipe = "".join(file.read_text() for file in (source, FOLDER / "bf16.h", KERNELS))
    return {"STANDIN_KERNELS": str(cached(f"kernels-{precision}", recipe, build_kernels) / "kernels.so")}


def lift_tolerance(bundle: Path) -> Path:
    manifest = bundle / "bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"check_tolerance": LIFTED_TOLERANCE}))
    return bundle


def lenient_copy(bundle: Path, copy: Path) -> Path:
    return lift_tolerance(Path(shutil.copytree(bundle, copy)))


@dataclass
class Summary:
    hazards: list[str] = field(default_factory=list)
    # The nodes of all replays, and the kernels and products outside any graph.
    launches: int = 0
    waits: int = 0
    # What each captured graph holds, by its number, and the graphs in the order that they were replayed.
    graphs: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    replays: list[str] = field(default_factory=list)
    allocations: int = 0


def summarise(log: Path) -> Summary:
    summary = Summary()
    with log.open() as lines:
        for line in lines:
            match line.split():
                case ["HAZARD", *_]:
                    summary.hazards.append(line.rstrip())
                case ["node", graph, *work]:
                    summary.graphs[graph].append(" ".join(work))
                case ["replay", graph, nodes]:
                    summary.replays.append(graph)
                    summary.launches += int(nodes.removeprefix("nodes="))
                case ["eager", kind, *_] if kind in COMPUTING:
                    summary.launches += 1
                case ["sync" | "devicesync"]:
                    summary.waits += 1
                case ["malloc", *_]:
                    summary.allocations += 1
    return summary
