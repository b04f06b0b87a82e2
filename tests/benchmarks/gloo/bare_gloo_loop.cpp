// The yardstick for the cpu backend's overhead: Gloo's allreduce in a plain loop, with nothing of
// nccl-diag. Prints the microseconds for one operation.
//
//   bare_gloo_loop RANK RANKS NIC FOLDER BYTES ITERATIONS
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <chrono>
#include <cstdio>

int main(int argc, char** argv) {
  if (argc != 7) return 2;
  gloo::transport::tcp::attr attributes;
  attributes.iface = argv[3];
  auto device = gloo::transport::tcp::CreateDevice(attributes);
  const auto context =
      std::make_shared<gloo::rendezvous::Context>(std::stoi(argv[1]), std::stoi(argv[2]));
  gloo::rendezvous::FileStore store(argv[4]);
  context->connectFullMesh(store, device);

  std::vector<float> input(std::stoull(argv[5]) / sizeof(float), 1);
  std::vector<float> output(input.size());
  const auto all_reduce = [&](int times) {
    for (int i = 0; i < times; ++i) {
      gloo::AllreduceOptions options(context);
      options.setInput(input.data(), input.size());
      options.setOutput(output.data(), output.size());
      options.setMaxSegmentSize(size_t{128} << 10);  // as in the backend
      options.setReduceFunction(
          static_cast<void (*)(void*, const void*, const void*, size_t)>(gloo::sum<float>));
      gloo::allreduce(options);
    }
  };
  const auto barrier = [&] {
    gloo::BarrierOptions options(context);
    gloo::barrier(options);
  };
  const int iterations = std::stoi(argv[6]);
  all_reduce(2);
  barrier();
  const auto start = std::chrono::steady_clock::now();
  all_reduce(iterations);
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
  barrier();
  std::printf("%f\n", took.count() / iterations);
}
