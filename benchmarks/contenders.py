"""Who takes part. A side is one core of the "cpu", or the "gpu"."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from worker import Worker, WorkerError, call_once

TARGETS = ("cpu-jit", "cuda", "rocm", "opencl", "vulkan", "wgpu")
PEER_NAMES = {"by-hand": "CUDA by hand", "numba": "numba", "drjit": "Dr.Jit", "jax": "JAX"}


@dataclass(frozen=True)
class Contender:
    name: str
    side: str
    module: str
    device: str
    fp64: bool = True

    def start(self, core: int | None = None) -> Worker:
        platform = "cuda,cpu" if self.side == "gpu" else "cpu"
        return Worker(core, JAX_PLATFORMS=platform, XLA_PYTHON_CLIENT_PREALLOCATE="false")


PEERS = [
    Contender(name, side, module, side)
    for name, module, sides in (
        ("by-hand", "cuda_by_hand", ["gpu"]),
        ("numba", "numba_peer", ["cpu"]),
        ("drjit", "drjit_peer", ["cpu", "gpu"]),
        ("jax", "jax_peer", ["cpu", "gpu"]),
    )
    for side in sides
]


def why_missing(peer: Contender) -> str | None:
    with peer.start() as worker:
        try:
            worker.call("entrant.require", peer.module, peer.side, quiet=True)
        except WorkerError as error:
            return str(error)
    return None


def find(sides: list[str], names: list[str], software: bool) -> tuple[list[Contender], list[dict], dict[str, str]]:
    """The contenders that can run, nablajit's devices among them, and why each of the others cannot."""
    present, used, missing = [], [], {}
    devices = call_once("nablajit_contender.devices")
    plugins = [device["target"] for device in devices if device["target"] not in ("cpu", *TARGETS)]
    for target in dict.fromkeys([*TARGETS, *plugins]):
        side = "cpu" if target == "cpu-jit" else "gpu"
        if side not in sides or (names and target not in names):
            continue
        device = next((device for device in devices if device["target"] == target), None)
        if device is None:
            missing[f"{side} {target}"] = "nabla.devices() lists no device for it"
        elif side == "gpu" and device["kind"] != "gpu" and not software:
            missing[f"{side} {target}"] = f"{device['name']} is a software driver, which needs --software-drivers"
        else:
            present.append(Contender(target, side, "nablajit_contender", device["id"], device["fp64"]))
            used.append(device)
    peers = [peer for peer in PEERS if peer.side in sides and (not names or peer.name in names)]
    with ThreadPoolExecutor() as pool:
        for peer, reason in zip(peers, pool.map(why_missing, peers)):
            if reason:
                missing[f"{peer.side} {peer.name}"] = reason
            else:
                present.append(peer)
    return present, used, missing
