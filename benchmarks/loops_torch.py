"""The cases of loops.cu in PyTorch, eager and compiled. Prints Markdown."""

import time
from collections.abc import Callable

import torch

Operation = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def measure_bandwidth(operation: Operation, a: torch.Tensor, b: torch.Tensor, arrays: int) -> float:
    times = []
    for _ in range(6):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(5):
            operation(a, b)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / 5)
    return float(arrays * a.numel() * a.element_size() / sorted(times)[3] / 1e9)


def print_row(name: str, operation: Operation, a: torch.Tensor, b: torch.Tensor, arrays: int = 3) -> None:
    torch.compiler.reset()
    rates = [measure_bandwidth(version, a, b, arrays) for version in (operation, torch.compile(operation))]
    print(f"| {name} | {rates[0]:.0f} | {rates[1]:.0f} |", flush=True)


def main() -> None:
    print("| PyTorch, GB/s | eager | compiled |\n|---|--:|--:|")
    for name, dtype, side in (("float", torch.float32, 16384), ("byte", torch.uint8, 32768)):
        a, b = (torch.randint(0, 99, (side + 8, side + 7), device="cuda", dtype=dtype) for _ in range(2))
        x, y = (tensor.flatten()[: side * side].view(side, side) for tensor in (a, b))
        print_row(f"a + b, {name}", lambda p, q: p + q, x, y)
        print_row(f"a + transposed b, {name}", lambda p, q: p + q.T, x, y)
        print_row(f"a + row vector, {name}", lambda p, q: p + q, x, y[0], 2)
        print_row(
            f"unaligned sub-matrices, {name}",
            lambda p, q: p + q,
            a[:side, 2 : side + 2],
            b[:side, 3 : side + 3],
        )
        if dtype == torch.float32:
            print_row("sqrt(exp(a)) * sin(b)", lambda p, q: p.exp().sqrt() * q.sin(), x / 99, y / 99)


main()
