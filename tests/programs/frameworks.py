"""frameworks.py torch|cupy: prints a checksum of work on the GPU. Exits with 77 if it is not installed."""

import ctypes
import hashlib
import importlib
import sys

SOURCE = """
extern "C" __global__ void brighten(const unsigned char* in, unsigned char* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = min(255, in[i] + 7);
}
"""


def launch_ptx_kernel(source, result):
    """Launches bytes_1d on two tensors through the driver, as an extension module would."""
    driver = ctypes.CDLL("libcuda.so.1")
    module, kernel = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoad(ctypes.byref(module), sys.argv[2].encode()) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"bytes_1d") == 0
    count = source.numel()
    values = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (source, source, result, result)]
    values += [ctypes.c_int(value) for value in (count, 1, 1, 0)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    assert driver.cuLaunchKernel(kernel, count // 32, 1, 1, 32, 1, 1, 0, None, pointers, None) == 0
    return result


def run_torch(torch):
    torch.manual_seed(1)
    x = torch.randn(1024, 1024, device="cuda")
    pixels = (x * 64).to(torch.uint8).repeat(2, 2)
    x += launch_ptx_kernel(pixels, torch.zeros_like(pixels))[:1024, :1024] / 256
    return torch.softmax(x @ x.T / 32 + x.sin(), dim=1).cumsum(0).cpu().numpy()


def run_cupy(cupy):
    n = 1 << 22
    pixels = (cupy.arange(n) * 7919 % 256).astype("uint8")
    out = cupy.empty_like(pixels)
    # This kernel comes as PTX. CuPy compiles the next to machine code alone.
    module = cupy.RawModule(path=sys.argv[2])
    module.get_function("bytes_1d")(
        (n // 32,), (32,), (pixels, pixels, out, out, *map(cupy.int32, (n, 1, 1, 0)))
    )
    cupy.RawKernel(SOURCE, "brighten")((n // 32,), (32,), (out, pixels, cupy.int32(n)))
    return cupy.sort(pixels * 0.5 + out).get()


try:
    framework = importlib.import_module(sys.argv[1])
except ImportError:
    sys.exit(77)
print(hashlib.sha256({"torch": run_torch, "cupy": run_cupy}[sys.argv[1]](framework).tobytes()).hexdigest())
