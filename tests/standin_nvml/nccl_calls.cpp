// What NCCL asks of NVML beyond nccl-diag's own calls, from which all of it follows.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <cstdio>
#include <cstdlib>

// The header declares these only under their later names.
extern "C" {
nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return nvmlDeviceGetCount_v2(count); }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* gpu) {
  return nvmlDeviceGetHandleByIndex_v2(index, gpu);
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* address, nvmlDevice_t* gpu) {
  unsigned bus = 0;
  if (std::sscanf(address, "%*x:%x", &bus) != 1) return NVML_ERROR_INVALID_ARGUMENT;
  for (unsigned index = 0; nvmlDeviceGetHandleByIndex_v2(index, gpu) == NVML_SUCCESS; ++index) {
    nvmlPciInfo_t pci{};
    if (nvmlDeviceGetPciInfo_v3(*gpu, &pci) == NVML_SUCCESS && pci.bus == bus) return NVML_SUCCESS;
  }
  return NVML_ERROR_NOT_FOUND;
}

// NCCL's form of the structure begins with the address, as the oldest one did.
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t, unsigned, nvmlPciInfo_t* pci) {
  // A switch that is not on the PCI bus.
  std::snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "FFFFFFF:FFFF:FF");
  return NVML_SUCCESS;
}
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t gpu, unsigned* index) {
  nvmlDevice_t other = nullptr;
  for (*index = 0; nvmlDeviceGetHandleByIndex_v2(*index, &other) == NVML_SUCCESS; ++*index) {
    if (other == gpu) return NVML_SUCCESS;
  }
  return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t, int* major, int* minor) {
  const char* text = std::getenv("STANDIN_SM");
  const int architecture = text == nullptr ? 90 : std::atoi(text);
  *major = architecture / 10;
  *minor = architecture % 10;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkCapability(nvmlDevice_t gpu, unsigned link, nvmlNvLinkCapability_t,
                                           unsigned* capable) {
  nvmlEnableState_t state{};
  *capable = 1;
  return nvmlDeviceGetNvLinkState(gpu, link, &state);
}
