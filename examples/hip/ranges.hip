// hipcc ranges.hip -lrocprofiler-sdk-roctx -o ranges && roctap run -- ./ranges
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

__global__ void scale(float *values, float by) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= by;
}

int main() {
  constexpr int count = 1 << 20;
  float *values = nullptr;
  hipStream_t stream = nullptr;
  if (hipMalloc(&values, count * sizeof(float)) || hipStreamCreate(&stream)) return 1;
  roctxNameHipStream("compute", stream);
  for (int step = 0; step < 100; ++step) {
    roctxRangePush("step");
    scale<<<count / 256, 256, 0, stream>>>(values, 0.5f);
    roctxRangePop();
  }
  return hipStreamSynchronize(stream) || hipFree(values);
}
