#include "platform/limits.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

#include "platform/system.hpp"

namespace brisknet {
namespace {

using Path = std::filesystem::path;

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// A file's `place`-th number, or NaN if it is missing, "max" or -1.
double number_in(const Path& path, int place = 0) {
  std::ifstream file(path);
  double number = 0;
  for (int i = 0; i <= place; ++i) file >> number;
  return file && number > 0 ? number : std::nan("");
}

/// The least `limit(folder, is version 2)` over this process's cgroup and its ancestors, since
/// limits nest. A hybrid host lists both versions.
template <typename Limit>
double cgroup_limit(const Path& root, const std::string& controller, Limit limit) {
  double least = unlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // number:controllers:path
    const std::size_t names = line.find(':') + 1;
    const std::size_t path = line.find(':', names) + 1;
    std::istringstream controllers(line.substr(names, path - 1 - names));
    const bool unified = controllers.str().empty();
    bool applies = unified;
    for (std::string name; std::getline(controllers, name, ',');) applies |= name == controller;
    if (!applies) continue;
    Path folder = root / "sys/fs/cgroup" / (unified ? "" : controller);
    for (const Path& step : Path(line.substr(path))) {
      folder /= step.relative_path();
      least = std::fmin(least, limit(folder, unified));
    }
  }
  return least;
}

}  // namespace

int usable_cores(const Path& root) {
  double cores = allowed_cores();
  const double quota = cgroup_limit(root, "cpu", [](const Path& folder, bool unified) {
    return unified
               ? number_in(folder / "cpu.max") / number_in(folder / "cpu.max", 1)
               : number_in(folder / "cpu.cfs_quota_us") / number_in(folder / "cpu.cfs_period_us");
  });
  cores = std::min(cores, std::round(quota));
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {  // NOLINT(concurrency-mt-unsafe)
    const long requested = std::strtol(text, nullptr, 10);
    if (requested > 0) cores = std::min(cores, static_cast<double>(requested));
  }
  return std::max(1, static_cast<int>(cores));
}

double usable_memory(const Path& root) {
  return std::min(physical_memory(),
                  cgroup_limit(root, "memory", [](const Path& folder, bool unified) {
                    return number_in(folder / (unified ? "memory.max" : "memory.limit_in_bytes"));
                  }));
}

}  // namespace brisknet
