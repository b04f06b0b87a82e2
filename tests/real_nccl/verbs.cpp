// libibverbs, as far as NCCL needs it to connect. No packet moves.
#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <unistd.h>

#include <fstream>
#include <mutex>
#include <utility>

#include "real_nccl/device_memory.hpp"
#include "real_nccl/fakes.hpp"
#include "standin/core/config.hpp"
#include "standin/core/machine.hpp"

namespace fake {
namespace {

struct VerbsDevice : ibv_device {
  standin::Nic nic;
};

struct CompletionQueue : ibv_cq {
  std::optional<ibv_wc> failed;
};

struct QueuePair : ibv_qp {
  bool connected = false;
};

std::atomic<uint32_t> next_number = 1;
std::mutex connections_mutex;
auto& connections = *new std::map<std::string, int>;

const standin::Nic& nic_of(const ibv_context* context) {
  return static_cast<const VerbsDevice*>(context->device)->nic;
}

bool has_fault(const char* kind, const ibv_context* context) {
  return standin::fault_of(kind, {.gpu = this_gpu(), .nics = {nic_of(context).name}}).has_value();
}

bool is_roce() { return standin::this_machine().link_layer == standin::LinkLayer::kRoce; }

ibv_device** list_devices(int* count) {
  const standin::Machine machine = standin::this_machine();
  *count = static_cast<int>(machine.nics.size());
  auto** list = new ibv_device*[*count + 1]();
  for (int i = 0; i < *count; ++i) {
    list[i] = new VerbsDevice{{}, machine.nics[i]};
    machine.nics[i].name.copy(list[i]->name, sizeof list[i]->name - 1);
  }
  return list;
}

int poll_completions(ibv_cq* queue, int, ibv_wc* out) {
  const auto failed = std::exchange(static_cast<CompletionQueue*>(queue)->failed, {});
  if (failed) *out = *failed;
  return failed ? 1 : 0;
}

int post_send(ibv_qp* pair, ibv_send_wr* work, ibv_send_wr**) {
  if (!has_fault("retries_run_out", pair->context)) return 0;
  static_cast<CompletionQueue*>(pair->send_cq)->failed = ibv_wc{.wr_id = work->wr_id,
                                                                .status = IBV_WC_RETRY_EXC_ERR,
                                                                .vendor_err = 129,
                                                                .qp_num = pair->qp_num};
  return 0;
}

ibv_context* open_device(ibv_device* device) {
  auto* context = new ibv_context{.device = device};
  context->ops.poll_cq = poll_completions;
  context->ops.post_send = post_send;
  context->ops.post_recv = [](ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) { return 0; };
  return context;
}

int query_device(ibv_context* context, ibv_device_attr* out) {
  const standin::Slot& slot = nic_of(context).slot;
  *out = {.node_guid = 0x1000ULL + slot.bus * 8 + slot.function,
          .sys_image_guid = 0x1000ULL + slot.bus,
          .max_qp = 1 << 17,
          .phys_port_cnt = 1};
  return 0;
}

int query_port(ibv_context* context, int, ibv_port_attr* out) {
  constexpr int kFourLanes = 2, kHdr = 64, kNdr = 128;
  const standin::Machine machine = standin::this_machine();
  out->state = nic_of(context).down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE;
  out->max_mtu = out->active_mtu = IBV_MTU_4096;
  out->gid_tbl_len = is_roce() ? 5 : 1;
  out->pkey_tbl_len = 1;
  out->lid = is_roce() ? 0 : nic_of(context).slot.bus;
  out->active_width = kFourLanes;
  out->active_speed = machine.nic_gbit == 400 ? kNdr : kHdr;
  out->link_layer = machine.link_layer == standin::LinkLayer::kEfa ? IBV_LINK_LAYER_UNSPECIFIED
                    : is_roce()                                    ? IBV_LINK_LAYER_ETHERNET
                                                                   : IBV_LINK_LAYER_INFINIBAND;
  return 0;
}

// From sysfs, as the real library reads it.
int query_gid(ibv_context* context, int port, int index, ibv_gid* gid) {
  std::string text = !is_roce() && index == 0 ? "fe80::1" : "";
  std::ifstream(standin::setting("STANDIN_ROOT") + "/sys/class/infiniband/" + nic_of(context).name +
                "/ports/" + std::to_string(port) + "/gids/" + std::to_string(index)) >>
      text;
  return inet_pton(AF_INET6, text.c_str(), gid->raw) == 1 ? 0 : errno = EINVAL;
}

ibv_mr* register_region(ibv_pd* domain, void* data, size_t bytes) {
  if (!has_fault("register_fails", domain->context)) {
    return new ibv_mr{domain->context, domain, data, bytes, 0, next_number++, next_number++};
  }
  errno = EFAULT;
  return nullptr;
}

ibv_qp* create_pair(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  return new QueuePair{{.context = domain->context,
                        .qp_context = wanted->qp_context,
                        .pd = domain,
                        .send_cq = wanted->send_cq,
                        .recv_cq = wanted->recv_cq,
                        .qp_num = next_number++}};
}

int modify_pair(QueuePair* pair, ibv_qp_attr* wanted) {
  if (wanted->qp_state == IBV_QPS_RTR) {
    if (has_fault("connect_fails", pair->context)) return errno = ETIMEDOUT;
    // The kernel refuses a source GID from an empty slot.
    ibv_gid source{};
    query_gid(pair->context, 1, wanted->ah_attr.grh.sgid_index, &source);
    if (is_roce() && source.global.interface_id == 0) return errno = ENODATA;
    if (!std::exchange(pair->connected, true)) count_connection(nic_of(pair->context).name, 1);
  }
  pair->state = wanted->qp_state;
  return 0;
}

int destroy_pair(QueuePair* pair) {
  if (pair->connected) count_connection(nic_of(pair->context).name, -1);
  delete pair;
  return 0;
}

}  // namespace

void count_connection(const std::string& nic, int change) {
  const std::lock_guard lock(connections_mutex);
  if ((connections[nic] += change) == 0) connections.erase(nic);
}

std::set<std::string> connected_nics() {
  const std::lock_guard lock(connections_mutex);
  std::set<std::string> nics;
  for (const auto& [nic, count] : connections) nics.insert(nic);
  return nics;
}

Fakes verbs_fakes() {
  return {
      {{"ibv_ack_async_event", "ibv_close_device", "ibv_dealloc_pd", "ibv_dereg_mr",
        "ibv_destroy_cq", "ibv_fork_init", "ibv_free_device_list", "ibv_query_qp"},
       [] { return 0; }},
      {{"mlx5dv_is_supported"}, [] { return true; }},
      {{"ibv_get_device_list"}, list_devices},
      {{"ibv_get_device_name"}, [](ibv_device* device) { return device->name; }},
      {{"ibv_open_device"}, open_device},
      {{"ibv_query_device"}, query_device},
      {{"ibv_query_port"}, query_port},
      {{"ibv_query_gid"}, query_gid},
      {{"ibv_query_pkey"}, [](ibv_context*, int, int, uint16_t* key) { return give(key, 0xffff); }},
      {{"ibv_get_async_event"}, standin::hang},
      {{"ibv_event_type_str"}, [] { return "event"; }},
      {{"ibv_alloc_pd"}, [](ibv_context* context) { return new ibv_pd{context}; }},
      {{"ibv_reg_mr", "ibv_reg_mr_iova2"}, register_region},
      {{"ibv_create_cq"},
       [](ibv_context* context, int, void* own) -> ibv_cq* {
         return new CompletionQueue{{.context = context, .cq_context = own}};
       }},
      {{"ibv_create_qp"}, create_pair},
      {{"ibv_modify_qp"}, modify_pair},
      {{"ibv_destroy_qp"}, destroy_pair},
  };
}

}  // namespace fake
