// hipcc ranges.hip -lrocprofiler-sdk-roctx -o ranges && roctap run -- ./ranges
#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

__global__ void scale(float *values, float by) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= by;
}

void check(hipError_t status) {
  if (status == hipSuccess) return;
  std::fprintf(stderr, "ranges: %s\n", hipGetErrorString(status));
  std::exit(1);
}

int main() {
  constexpr int count = 1 << 20;
  float *values = nullptr;
  hipStream_t stream = nullptr;
  check(hipMalloc(&values, count * sizeof(float)));
  check(hipStreamCreate(&stream));
  roctxNameHipStream("compute", stream);
  for (int step = 0; step < 100; ++step) {
    roctxRangePush("step");
    scale<<<count / 256, 256, 0, stream>>>(values, 0.5f);
    check(hipGetLastError());
    roctxRangePop();
  }
  check(hipStreamSynchronize(stream));
  check(hipFree(values));
}
