#pragma once

#include <string>

// NCCL's own settings, read as NCCL reads them.
namespace standin {

// Copies the values of nccl.conf into the environment, once, where that has none.
void load_conf_files();

// A feature that faults can depend on, or any variable whose name begins with NCCL_.
bool is_on(const std::string& feature);
bool passes_hca_filter(const std::string& nic);
// Whether NCCL_ALGO or NCCL_PROTO lets a function such as "AllReduce" use the choice.
bool is_allowed(const char* variable, const std::string& function, const std::string& choice);

}  // namespace standin
