#include "base/file.hpp"
#include "report/io.hpp"

namespace diag {

Report read_report(const std::string& path) {
  try {
    return Json::parse(read_text(path, size_t{1} << 30)).get<Report>();
  } catch (const Json::exception& error) {
    throw InputError(fmt::format("{} is not a report: {}", path, error.what()));
  }
}

}  // namespace diag
