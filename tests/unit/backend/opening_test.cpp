#include <dlfcn.h>

#include "backend/nccl/gpu_backend.hpp"
#include "job.hpp"

namespace diag::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// The device as JSON, or the error.
std::string open_standin(const Environment& environment, int local_rank = 0) {
  return in_child(environment, [&] {
    load_standin_drivers();
    DeviceInfo info;
    return dump(
        backend::open_gpu_backend({BackendKind::kNccl, standin_nccl(), local_rank}, info)->info());
  });
}

TEST(Opening, DescribesTheGpuOfTheLocalRank) {
  const Json info = Json::parse(open_standin({{"STANDIN_GPUS", "12"}}, 11));
  EXPECT_EQ(info["library_version"], "2.28.9");
  EXPECT_EQ(info["index"], 11);
  EXPECT_EQ(info["pci"], "0000:1b:00.0");
  EXPECT_EQ(info["compute_capability"], "9.0");
  EXPECT_THAT(info["uuid"].get<std::string>(),
              testing::MatchesRegex("GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-0{11}b"));
  EXPECT_FALSE(info.contains("host_verification"));
}

TEST(Opening, APluginThatNcclClosesTooOftenStaysLoaded) {
  static void* plugin = nullptr;
  const std::string path = standin_nccl("2.18.5");
  const Job job{.before_opening = [&](int) { plugin = dlopen(path.c_str(), RTLD_NOW); }};
  EXPECT_THAT(job.run([&](const Seat&) {
    for (int round = 0; round < 3 && dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD); ++round) {
      dlclose(plugin);
      dlclose(plugin);
    }
    return dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) != nullptr ? "loaded" : "gone";
  }),
              testing::Each("loaded"));
}

TEST(Opening, OneVisibleGpuServesAnyLocalRank) {
  EXPECT_THAT(open_standin({{"STANDIN_GPUS", "1"}}, 5), HasSubstr(R"("index":0)"));
  EXPECT_EQ(open_standin({{"STANDIN_GPUS", "4"}}, 4),
            "setup: local rank 4 has no GPU: the driver offers only 4");
}

TEST(Opening, KernelsLoadFromTuringOn) {
  for (const char* architecture : {"75", "80", "89", "90", "100", "103", "110", "120", "130"}) {
    EXPECT_THAT(open_standin({{"STANDIN_SM", architecture}}),
                AllOf(HasSubstr("memory_bytes"), Not(HasSubstr("host_verification"))));
  }
  EXPECT_THAT(open_standin({{"STANDIN_SM", "70"}}), HasSubstr("there are no kernels for sm_70"));
}

TEST(Opening, AnOldDriverVerifiesOnTheHostAndSaysSo) {
  const Job job{.environment = {{"STANDIN_FAULTS", "old_driver; corrupt gpu=1"}}};
  EXPECT_THAT(
      job.run([](const Seat& seat) {
        return fmt::format("{}, {}", seat.run(Collective::kAllReduce),
                           *seat.backend.info().host_verification);
      }),
      testing::ElementsAre(StartsWith("0, the driver, for CUDA 11.8, cannot load the kernels"),
                           StartsWith("1, ")));
}

TEST(Opening, LocalFailuresGiveTheDriversWords) {
  EXPECT_EQ(
      open_standin({{"STANDIN_FAULTS", "driver_error code=802"}}),
      "setup: cuInit: CUDA error 802 (CUDA_ERROR_SYSTEM_NOT_READY): system not yet initialized");
  EXPECT_THAT(open_standin({{"STANDIN_FAULTS", "driver_error code=999"}}), StartsWith("device"));
  EXPECT_THAT(open_standin({{"STANDIN_FAULTS", "old_runtime"}}),
              AllOf(StartsWith("setup"), HasSubstr("driver version is insufficient")));
  EXPECT_THAT(open_standin({{"STANDIN_GPUS", "0"}, {"CUDA_VISIBLE_DEVICES", ""}}),
              HasSubstr("(CUDA_VISIBLE_DEVICES='')"));
}

TEST(Opening, AWrongLibraryIsNamed) {
  for (const std::string library : {"/no/such/libnccl.so.2", "libm.so.6"}) {
    EXPECT_THAT(
        in_child({},
                 [&] {
                   DeviceInfo info;
                   return dump(backend::open_gpu_backend({.library = library}, info)->info());
                 }),
        AllOf(StartsWith("setup: cannot start NCCL"), HasSubstr(library)));
  }
}

TEST(Opening, TheKernelsAgreeWithTheHost) {
  const Captured run =
      capture({{BINARY_DIR "/gpu-selftest", "kernels"}, standin_environment(1)}, 120);
  EXPECT_EQ(run.out + run.err, "288 of 288 cases agree with the host\n");
}

struct PciDevice {
  const char* vendor;
  const char* model;
  const char* kind;
};

std::string survey_with(const Environment& environment, const std::vector<PciDevice>& devices) {
  const TempDir root;
  for (size_t i = 0; i < devices.size(); ++i) {
    const std::string folder = fmt::format("sys/bus/pci/devices/0000:0{}:00.0/", i);
    root.write(folder + "vendor", devices[i].vendor + std::string("\n"));
    root.write(folder + "device", devices[i].model + std::string("\n"));
    root.write(folder + "class", devices[i].kind + std::string("\n"));
  }
  return in_child(environment, [&] {
    load_standin_drivers();
    const backend::GpuSurvey survey = backend::survey_gpus(root.path());
    return fmt::format("{} {} {}", name_of(survey.backend), survey.usable, survey.error);
  });
}

TEST(Survey, FindsUsableGpus) {
  EXPECT_EQ(survey_with({{"STANDIN_GPUS", "8"}}, {}), "nccl 8 ");
  EXPECT_EQ(survey_with({{"STANDIN_VENDOR", "amd"}}, {}), "rccl 2 ");
}

TEST(Survey, AGpuThatCannotBeUsedIsNeverCpu) {
  const Environment none = {{"STANDIN_GPUS", "0"}};
  EXPECT_THAT(survey_with(none, {{"0x10de", "0x2330", "0x030200"}}),
              AllOf(StartsWith("nccl 0 cuInit"), HasSubstr("PCI shows a GPU at 0000:00:00.0")));
  EXPECT_THAT(survey_with(none, {{"0x1002", "0x74a1", "0x120000"}}), StartsWith("rccl 0 hipInit"));
  EXPECT_THAT(survey_with({{"STANDIN_FAULTS", "driver_error code=802"}}, {}),
              StartsWith("nccl 0 cuInit: CUDA error 802"));
}

TEST(Survey, DisplayAdaptersAndSwitchesAreNoGpus) {
  EXPECT_EQ(survey_with({{"STANDIN_GPUS", "0"}}, {{"0x1a03", "0x2000", "0x030000"},
                                                  {"0x102b", "0x0536", "0x030000"},
                                                  {"0x1002", "0x515e", "0x030000"},
                                                  {"0x10de", "0x22a3", "0x068000"}}),
            "cpu 0 ");
}

}  // namespace
}  // namespace diag::test
